/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The sending end of a reliable connection. A port pulls each packet at the moment when it leaves.
 * PSNs count up without limit here, and wrap only on the wire.
 *
 * After any call that changes a sender, its host asks roce_sender_due() and roce_sender_deadline().
 */
#ifndef ROCE_SENDER_H
#define ROCE_SENDER_H

#include "control.h"
#include "deque.h"
#include "frames.h"
#include "pacer.h"
#include "retry.h"

enum roce_sender_state { ROCE_RUNNING, ROCE_STOPPED, ROCE_GAVE_UP, ROCE_NO_MEMORY };

struct roce_go_back_n {
	struct deque requests; /* for ACKs, that are not yet answered */
	s64 ambiguous_below;   /* an ACK of these may be for an earlier try */
};

struct roce_selective {
	struct deque flights;  /* the fate of each unacknowledged packet, by PSN */
	struct deque requests; /* the packets that are timed, in the order sent */
	struct deque lost;     /* the PSNs to send again */
	struct deque *paths;   /* each path's packets, in the order sent */
	s64 flying, flying_bytes;
	s64 asking; /* those in flight that asked for an ACK */
	s64 arrived_bytes;
	s64 last_sent;
	s64 round_began; /* Ultra Ethernet's latest timeout, and its wait until then */
	s64 earlier_wait;
	u32 order;
};

struct roce_sender {
	const struct roce_settings *settings;
	const struct roce_recovery_hooks *recovery;
	s64 next, next_byte;
	s64 highest, sent_bytes; /* what has been sent at least once ends here */
	s64 unacknowledged, acknowledged_bytes;
	s64 unassigned, assigned_bytes;
	s64 window_end; /* if not 0, where the window ended before the last ACK moved it on */
	u64 sending;	/* the position in `writes` of the one that holds `next` */
	enum roce_sender_state state;
	bool routed; /* without a route it sends nothing, but its retries still run out */
	bool able;
	bool unasked; /* the latest new packet asked for no ACK */
	s64 stranded_since;
	struct deque writes;   /* have PSNs, and are not yet acknowledged */
	struct deque messages; /* have no PSNs yet */
	struct roce_pacer pacer;
	struct roce_retry retry;
	s64 packets, retransmits, timeouts, naks, cnps;
	s64 told_bytes; /* the acknowledged bytes that the control has heard of */
	s64 clear_path; /* the path that the latest feedback found without congestion, or -1 */
	struct roce_control control;
	union {
		struct roce_go_back_n go_back_n;
		struct roce_selective selective;
	};
};

struct roce_departure {
	struct roce_packet packet;
	s64 write_end; /* the bytes of its write and all before it */
	bool final;    /* it is its write's last packet */
	bool again;
};

/* A way to recover from loss. Each is one file. Hooks that may be NULL say so. */
struct roce_recovery_hooks {
	s64 most_unacknowledged;
	u32 psn_mask;
	bool (*start)(struct roce_sender *sender);
	void (*release)(struct roce_sender *sender);
	/* The PSN to send again before anything new, or -1. May be NULL. */
	s64 (*first_lost)(struct roce_sender *sender);
	/* May add to the packet's flags. Returns false if there is no memory. */
	bool (*on_sent)(struct roce_sender *sender, s64 now, s64 psn, u32 path,
			struct roce_packet *packet);
	/* These two return a round-trip time, or ROCE_NO_RTT. */
	s64 (*on_ack)(struct roce_sender *sender, s64 now, s64 psn);
	s64 (*on_nak)(struct roce_sender *sender, s64 now, s64 psn, const struct roce_packet *nak);
	/* Takes all feedback in their place, and tells the control. May be NULL. */
	s64 (*on_feedback)(struct roce_sender *sender, s64 now, const struct roce_packet *packet);
	/* Holds packets to the control's window itself, and sets their flags. May be NULL. */
	bool (*may_send)(struct roce_sender *sender);
	/* When it next gives up on packets of a timeout already counted. Both may be NULL. */
	s64 (*next_expiry)(struct roce_sender *sender);
	void (*expire)(struct roce_sender *sender, s64 now);
	/* When the packet left whose answer is awaited, or ROCE_NEVER */
	s64 (*waiting_since)(struct roce_sender *sender);
	void (*on_timeout)(struct roce_sender *sender, s64 now);
	/* May be NULL. */
	void (*on_path_closed)(struct roce_sender *sender, u32 path);
};

extern const struct roce_recovery_hooks roce_go_back_n_hooks, roce_selective_hooks,
	uet_delivery_hooks;

/* @settings must outlive the sender. Returns false if there is no memory. */
bool roce_sender_init(struct roce_sender *sender, const struct roce_settings *settings);
void roce_sender_release(struct roce_sender *sender);
void roce_sender_post(struct roce_sender *sender, s64 now, s64 bytes);
void roce_sender_stop(struct roce_sender *sender, enum roce_sender_state why);
void roce_sender_close_path(struct roce_sender *sender, u32 path);
/* Tells it that its paths may have become longer. */
void roce_sender_on_reroute(struct roce_sender *sender);

/* When its next packet may leave, or ROCE_NEVER if it has none */
s64 roce_sender_due(struct roce_sender *sender, s64 now);
/* Takes the packet that is due. Returns false if there is no memory. */
bool roce_sender_send(struct roce_sender *sender, s64 now, u32 path,
		      struct roce_departure *departure);
/* Takes an ACK, a NAK or a CNP. Returns a round-trip time, or ROCE_NO_RTT. */
s64 roce_sender_on_feedback(struct roce_sender *sender, s64 now, const struct roce_packet *packet);
s64 roce_sender_deadline(struct roce_sender *sender);
void roce_sender_on_time(struct roce_sender *sender, s64 now);

/* For the recoveries: everything before @below has arrived. Returns false if that is no news. */
bool roce_sender_acknowledge(struct roce_sender *sender, s64 now, s64 below);
void roce_sender_rewind(struct roce_sender *sender);
void roce_sender_tell_ack(struct roce_sender *sender, s64 now, struct roce_news news);
void roce_sender_tell_loss(struct roce_sender *sender, s64 now, struct roce_news news);
/* The PSN nearest to the unacknowledged ones that has this value on the wire */
s64 roce_sender_unwrap(const struct roce_sender *sender, u32 psn);

#endif
