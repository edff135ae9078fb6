/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the NIC share. Call their functions with fabric_lock held, unless noted. */
#ifndef NIC_H
#define NIC_H

#include <linux/proc_fs.h>

#include "fabric.h"
#include "nic/abi.h"
#include "roce/receiver.h"
#include "roce/sender.h"
#include "uet/balancer.h"
#include "uet/receiver.h"

/* A queue pair's share of one port: the paths that it sends on there */
struct nic_leg {
	struct fabric_source source;
	struct nic_queue_pair *pair;
	u64 sent;
	u64 port_id;
	struct uet_balancer balancer;
};

/* The ports of a queue pair. It holds a reference to each. */
struct nic_routing {
	u32 leg_count;
	struct fabric_port *reply_port;
	struct fabric_port *cnp_port;
	u64 *port_of_path;
	struct nic_leg legs[];
};

struct nic_queue_pair {
	struct fabric_event timer;
	struct nic_routing *routing; /* or NULL */
	struct nic_status *status;
	s64 wake_from;
	bool failure_told;
	u32 round_trips;
	struct roce_sender sender;
	struct roce_receiver receiver;
	struct roce_notifier notifier;
	struct nic_create given;
	struct roce_address paths[];
};

/* There is one for all hosts, while a process owns it. */
struct nic {
	struct nic_shared *shared;
	struct nic_queue_pair **pairs;
	s64 pair_count;
	s64 origin;
	/* Our own end of each ring. User space can write to the shared ones. */
	u64 positions[NIC_RINGS];
	struct page *trailers; /* where the next ICRC goes */
	unsigned int trailers_used;
	struct uet_framer uet;
	struct roce_framer framer;
};

static inline bool nic_is_uet(const struct nic_queue_pair *pair)
{
	return pair->given.settings.recovery == ROCE_UET;
}

extern struct nic *nic;
extern wait_queue_head_t nic_owner;

/* file.c. This may sleep. */
bool nic_file_init(struct proc_dir_entry *directory);

/* rings.c */
void nic_complete(s64 index, enum nic_outcome outcome, s64 value, u64 now);
void nic_log_arrival(const struct nic_queue_pair *pair, u64 now);
void nic_log_rtt(const struct nic_queue_pair *pair, s64 rtt, u64 now);
void nic_log_departure(const struct nic_queue_pair *pair, s64 last, bool final, u64 now);
void nic_take_requests(u64 now);
bool nic_has_news(void);

/* queue_pair.c */
void nic_refresh(struct nic_queue_pair *pair, u64 now);
void nic_on_timer(struct fabric_event *timer, u64 now);
struct sk_buff *nic_pull(struct fabric_source *source, u64 now);
/* Takes the lock itself. */
rx_handler_result_t nic_receive(struct sk_buff **skb);

/* sample.c */
struct snapshot;
void nic_sample(struct snapshot *rows, u64 now);

/* frame.c */
struct sk_buff *nic_frame(struct fabric_port *port, bool is_uet, const struct roce_address *address,
			  const struct roce_packet *packet);

/* management.c. These may sleep, and take the lock themselves. */
int nic_create(const struct nic_create *request);
int nic_route(const struct nic_route *request);
void nic_destroy(struct nic_queue_pair *pair);

#endif
