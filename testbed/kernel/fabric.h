/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FABRIC_H
#define FABRIC_H

#include <linux/list.h>
#include <linux/refcount.h>
#include <linux/skbuff.h>
#include <net/pkt_sched.h>

#include "abi.h"

#define FABRIC_NEVER	U64_MAX

/* Depths are binned to 1/128 of their size, and each octave's bins are allocated on first use. */
#define FABRIC_BIN_BITS	7
#define FABRIC_OCTAVES	(40 - FABRIC_BIN_BITS + 1)

struct fabric_gauge {
	u64 depth;
	u64 since;
	u64 peak;
	u64 *time[FABRIC_OCTAVES];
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
	u64 pooled;		/* the part of it beyond the reservation */
};

struct fabric_flow {
	struct list_head node;
	struct sk_buff_head packets;
	u64 key;
	u64 service;
};

struct fabric_class {
	struct fabric_class_opt opt;
	struct fabric_counters counters;
	struct fabric_gauge gauge;

	/* Sending */
	struct list_head flows;
	u64 flow_service;	/* that of the flow that was served last */
	u64 service;		/* bytes sent, divided by the weight */
	struct fabric_bucket cap;
	struct fabric_account egress;
	u64 random;

	/* Being held back by the peer */
	bool xoff;
	u64 paused_since;	/* or FABRIC_NEVER */
	u64 sent;
	u64 credited;
	u64 audit_time;
	u64 audit_sent;

	/* Holding back the peer */
	struct fabric_account ingress;
	u64 in_headroom;
	u64 arrived;
	bool xoff_sent;
};

/* It outlives its qdisc while packets that came in by it wait in other ports. */
struct fabric_port {
	struct list_head node;
	refcount_t references;
	struct fabric_port_opt opt;
	struct qdisc_watchdog watchdog;
	struct fabric_pool *pool;
	struct fabric_port *peer;
	struct list_head signals;	/* from the peer, in order of arrival */
	struct fabric_bucket line;
	struct fabric_bucket bucket;
	struct fabric_gauge gauge;
	u64 service;		/* that of the weighted class that was served last */
	unsigned int class_count;
	struct fabric_class classes[];
};

struct fabric_skb_cb {
	struct fabric_port *ingress;	/* whose account the packet is on, or NULL for the egress */
};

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

/* Ports reach into pools and into each other, so one lock covers all of them. */
extern spinlock_t fabric_lock;
extern struct list_head fabric_ports;
extern struct Qdisc_ops fabric_qdisc_ops;

/* port.c */
void fabric_wake_by(struct fabric_port *port, u64 time);
bool fabric_drops_early(struct fabric_class *class, struct sk_buff *skb);
void fabric_put(struct fabric_port *port);

/* config.c */
int fabric_init(struct Qdisc *sch, struct nlattr *opt, struct netlink_ext_ack *extack);
int fabric_change(struct Qdisc *sch, struct nlattr *opt, struct netlink_ext_ack *extack);
int fabric_dump(struct Qdisc *sch, struct sk_buff *skb);
void fabric_destroy(struct Qdisc *sch);

/* buffer.c */
int fabric_admit(struct fabric_port *port, unsigned int index, struct sk_buff *skb,
		 struct net *net, u64 now);
void fabric_release(struct fabric_port *port, unsigned int index, struct sk_buff *skb, u64 now);

/* flow_control.c */
enum fabric_signal_type { FABRIC_XOFF, FABRIC_XON, FABRIC_CREDIT };

void fabric_signal(struct fabric_port *from, unsigned int index, enum fabric_signal_type type,
		   u64 bytes, u64 now);
u64 fabric_hear(struct fabric_port *port, u64 now);
void fabric_forget_peer(struct fabric_port *port, u64 now);
bool fabric_may_send(struct fabric_port *port, unsigned int index, unsigned int len, u64 now,
		     u64 *wake);
void fabric_note_pause(struct fabric_class *class, bool paused, u64 now);
int fabric_signals_init(void);
void fabric_signals_exit(void);

/* counters.c */
void fabric_gauge_add(struct fabric_gauge *gauge, s64 bytes, u64 now);
void fabric_gauge_free(struct fabric_gauge *gauge);
int fabric_proc_init(void);
void fabric_proc_exit(void);

#endif
