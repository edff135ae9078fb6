/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the module share. */
#ifndef FABRIC_H
#define FABRIC_H

#include <linux/list.h>
#include <linux/refcount.h>
#include <linux/skbuff.h>
#include <net/pkt_sched.h>

#include "abi.h"
#include "events.h"
#include "roce/notifier.h"

/* Depths are binned to 1/128 of their size, and each octave's bins are allocated on first use. */
#define FABRIC_BIN_BITS 7
#define FABRIC_OCTAVES	(40 - FABRIC_BIN_BITS + 1)

struct fabric_gauge {
	u64 depth;
	u64 since;
	u64 peak;
	u64 empty;  /* the time at depth 0 */
	u64 **time; /* by octave and bin */
};

/* Lets a frame go from @next on. */
struct fabric_bucket {
	u64 next;
	u64 remainder;
};

struct fabric_pool {
	struct list_head node;
	unsigned int ports;
	u64 id;
	u64 size;
	u64 used;
};

struct fabric_account {
	u64 used;
	u64 pooled; /* the part of it beyond the reservation */
};

struct fabric_fifo {
	struct sk_buff *first;
	struct sk_buff *last;
};

struct fabric_flow {
	struct list_head node; /* in its class's `flows`, while it has something to send */
	struct fabric_fifo packets;
	u64 service;
	struct list_head keyed;
	u64 key;
};

/* A flow that holds no packets, but makes each as it leaves: a queue pair of the NIC */
struct fabric_source {
	struct fabric_flow flow;
	struct fabric_port *port;
	/* The flow has been taken out of line, and must offer itself again. May return NULL. */
	struct sk_buff *(*pull)(struct fabric_source *source, u64 now);
	u64 key;     /* that of its frames' flow in other ports */
	u16 largest; /* of its frames */
	u16 likely;  /* the size that it is taken to send next, for fair queueing */
	u8 dscp;
};

struct fabric_signal {
	struct list_head node;
	u64 time;
	u64 bytes;
	unsigned int index;
	enum fabric_signal_type { FABRIC_XOFF, FABRIC_XON, FABRIC_CREDIT } type;
};

struct fabric_wire {
	struct fabric_event event;
	struct fabric_fifo frames;
	struct net_device *far_end; /* a veth's peer, which lasts as long as we do, or NULL */
	/* Only for fetching ahead, and never read through */
	const void *first_head, *first_shared_info, *far_address;
	u64 last_arrival;
	u64 in_flight;
	u64 delivered;
	u64 random;
	u64 lost;
	u64 policed;
	struct fabric_bucket policer;
};

/* What a port has been sending, for adaptive routing */
struct fabric_load {
	u64 sampled_at;
	u64 sent; /* in all, at that time */
	s64 busy; /* the smoothed time for which it sent in an interval */
};

struct fabric_class {
	/* Sending */
	struct list_head flows; /* in the order in which they are to be served */
	u64 flow_service;	/* that of the flow that was served last */
	u64 service;		/* bytes sent, divided by the weight */
	struct fabric_account egress;
	u64 sent;
	bool xoff;
	struct fabric_flow fifo; /* the only flow, unless the class is endless */
	struct fabric_gauge gauge;
	struct fabric_class_opt opt;
	struct fabric_flow headers; /* those that go first. They are outside the buffer. */
	u64 header_bytes;
	struct fabric_counters counters;
	struct list_head keyed; /* an endless class's flows that hold packets */
	struct fabric_bucket cap;
	u64 random;
	struct fabric_totals before_sampling;

	/* Being held back by the peer */
	u64 paused_since; /* or FABRIC_NEVER */
	u64 credited;
	u64 audit_time;
	u64 audit_sent;

	/* Holding back the peer */
	struct fabric_account ingress;
	u64 in_headroom;
	u64 arrived;
	bool xoff_sent;
};

/* It outlives its qdisc while queue pairs use it, or packets that came in by it wait elsewhere. */
struct fabric_port {
	struct Qdisc *sch; /* or NULL once that is gone */
	struct fabric_event event;
	/* Only for fetching ahead: the frame or the source that probably goes next, and after it */
	const void *next_up, *after_next;
	struct fabric_bucket line;
	struct fabric_bucket bucket;
	struct fabric_wire wire;
	struct fabric_pool *pool;
	struct list_head signals; /* from the peer, in order of arrival */
	unsigned int class_count;
	unsigned int flows;   /* that have something to send */
	unsigned int headers; /* the packets that wait to go first */
	bool serving;
	u64 service;		   /* that of the weighted class that was served last */
	struct fabric_gauge gauge; /* unused with one class, whose own gauge says the same */
	struct fabric_port_opt opt;

	struct fabric_load load;
	struct hlist_node by_interface;
	struct net *net;
	int interface;
	refcount_t references;
	struct fabric_port *peer;
	struct hlist_node by_id;
	struct list_head node;
	struct roce_notifier notifier; /* for the queue pairs whose CNPs it moderates together */
	struct fabric_class classes[] ____cacheline_aligned;
};

struct fabric_skb_cb {
	union {
		/* In a queue: whose account the packet is on, or NULL for the egress */
		struct fabric_port *ingress;
		/* On a wire: about the frame behind it, which then need not be fetched yet */
		struct {
			u64 next_arrival;
			const void *next_head;
		};
	};
};

static inline void fabric_fifo_push(struct fabric_fifo *fifo, struct sk_buff *skb)
{
	skb->next = NULL;
	*(fifo->first ? &fifo->last->next : &fifo->first) = skb;
	fifo->last = skb;
}

static inline struct sk_buff *fabric_fifo_pop(struct fabric_fifo *fifo)
{
	struct sk_buff *skb = fifo->first;

	fifo->first = skb->next;
	skb->next = NULL;
	return skb;
}

static inline struct fabric_source *fabric_source_of(struct fabric_flow *flow)
{
	return container_of(flow, struct fabric_source, flow);
}

static inline void fabric_charge(struct fabric_bucket *bucket, u64 rate, u64 burst, u64 bytes,
				 u64 now)
{
	if (!rate)
		return;
	bucket->next =
		max(bucket->next, now - min(burst, now)) +
		div64_u64_rem(bytes * NSEC_PER_SEC + bucket->remainder, rate, &bucket->remainder);
}

static inline struct fabric_skb_cb *fabric_cb(const struct sk_buff *skb)
{
	qdisc_cb_private_validate(skb, sizeof(struct fabric_skb_cb));
	return (struct fabric_skb_cb *)qdisc_skb_cb(skb)->data;
}

static inline struct fabric_port *fabric_port_of(struct Qdisc *sch)
{
	return *(struct fabric_port **)qdisc_priv(sch);
}

static inline bool fabric_is_lossless(const struct fabric_class *class)
{
	return class->opt.flags & (FABRIC_CLASS_PFC | FABRIC_CLASS_CREDITS);
}

static inline u64 fabric_pause_so_far(const struct fabric_class *class, u64 now)
{
	return now - min(class->paused_since, now);
}

/* Ports reach into pools and into each other, so one lock covers all of them. */
extern spinlock_t fabric_lock;
extern struct list_head fabric_ports;
extern unsigned int fabric_class_count; /* of all those ports together */
extern struct Qdisc_ops fabric_qdisc_ops;
extern struct kmem_cache *fabric_flow_cache, *fabric_signal_cache;

/* port.c */
void fabric_port_fetch(const struct fabric_event *event);
void fabric_serve(struct fabric_event *event, u64 now);
void fabric_source_offer(struct fabric_source *source, bool ready, u64 now);
void fabric_inject(struct fabric_port *port, struct sk_buff *skb, u64 now);
void fabric_flush(struct fabric_port *port, bool sources_too);

/* wire.c */
void fabric_wire_init(struct fabric_wire *wire, struct net_device *dev, u64 seed);
void fabric_wire_send(struct fabric_port *port, struct sk_buff *skb, u64 now);
void fabric_wire_fetch(const struct fabric_event *event);
void fabric_wire_deliver(struct fabric_event *event, u64 now);
void fabric_wire_release(struct fabric_wire *wire);

/* marking.c */
void fabric_mark(struct fabric_class *class, struct sk_buff *skb);
bool fabric_drops_early(struct fabric_class *class, struct sk_buff *skb);

/* trimming.c */
bool fabric_is_header(const struct sk_buff *skb);
bool fabric_trim(struct fabric_port *port, struct sk_buff *skb);

/* adaptive.c */
struct fabric_port *fabric_adapt(struct fabric_port *port, struct sk_buff *skb, u64 now);
bool fabric_groups_init(struct proc_dir_entry *directory);
void fabric_groups_exit(void);

/* registry.c */
const char *fabric_enrol(struct fabric_port *port, struct fabric_pool **spare);
void fabric_withdraw(struct fabric_port *port);
struct fabric_port *fabric_port_by_id(u64 id);
struct fabric_port *fabric_lossless_port_at(const struct net *net, int interface);
void fabric_put(struct fabric_port *port);

/* config.c */
int fabric_init(struct Qdisc *sch, struct nlattr *opt, struct netlink_ext_ack *extack);
int fabric_change(struct Qdisc *sch, struct nlattr *opt, struct netlink_ext_ack *extack);
int fabric_dump(struct Qdisc *sch, struct sk_buff *skb);
void fabric_destroy(struct Qdisc *sch);

/* buffer.c */
int fabric_admit(struct fabric_port *port, unsigned int index, struct sk_buff *skb, u64 now);
void fabric_pass_ingress(struct fabric_port *port, unsigned int index, struct sk_buff *skb,
			 u64 now);
void fabric_release(struct fabric_port *port, unsigned int index, struct sk_buff *skb, u64 now);

/* flow_control.c */
void fabric_signal(struct fabric_port *from, unsigned int index, enum fabric_signal_type type,
		   u64 bytes, u64 now);
u64 fabric_hear(struct fabric_port *port, u64 now);
void fabric_forget_peer(struct fabric_port *port, u64 now);
bool fabric_may_send(struct fabric_port *port, unsigned int index, unsigned int len, u64 now,
		     u64 *wake);
void fabric_note_pause(struct fabric_class *class, bool paused, u64 now);

/* sampler.c */
bool fabric_sampler_init(struct proc_dir_entry *directory);
void fabric_sampler_exit(void);

/* counters.c */
void fabric_gauge_add(struct fabric_gauge *gauge, s64 bytes, u64 now);
void fabric_gauge_free(struct fabric_gauge *gauge);
bool fabric_counters_init(struct proc_dir_entry *directory);

#endif
