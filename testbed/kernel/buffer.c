// SPDX-License-Identifier: GPL-2.0-only
/*
 * Who pays for a queued packet, and whether they can.
 *
 * A packet is lossless if its class has flow control both on the link that it came by and on the
 * one that it leaves by. It is then charged to its ingress port, which holds back its peer. Any
 * other packet is charged to its egress queue, and dropped if that is over its limit.
 *
 * An account uses its reservation first. Beyond that it may hold alpha times what is free in the
 * pool (Choudhury and Hahne, 1998).
 */
#include "fabric.h"

#define ADMITTED (-1)

static u64 pooled(u64 used, u64 reserve)
{
	return used - min(used, reserve);
}

/* Why an account could not hold @len more, or ADMITTED */
static int refusal(const struct fabric_port *port, const struct fabric_class *class,
		   const struct fabric_account *account, u64 limit, u64 reserve, u64 len)
{
	u64 wanted = pooled(account->used + len, reserve), free;

	if (account->used + len > limit)
		return FABRIC_DROP_LIMIT;
	if (!port->pool || wanted <= account->pooled)
		return ADMITTED;
	free = port->pool->size - min(port->pool->size, port->pool->used);
	if (wanted - account->pooled > free)
		return FABRIC_DROP_POOL;
	/* The threshold is checked on what is held already, so an empty queue always gets a frame.
	 */
	if (account->pooled > mul_u64_u64_shr(free, class->opt.alpha, FABRIC_ALPHA_SHIFT))
		return FABRIC_DROP_THRESHOLD;
	return ADMITTED;
}

static void book(struct fabric_port *port, struct fabric_account *account, u64 reserve, s64 bytes)
{
	u64 before = account->pooled;

	account->used += bytes;
	if (!port->pool)
		return;
	account->pooled = pooled(account->used, reserve);
	port->pool->used += account->pooled - before;
}

/* A lossless class has its reservation at the ingress. */
static u64 egress_reserve(const struct fabric_class *class)
{
	return fabric_is_lossless(class) ? 0 : class->opt.reserve;
}

static struct fabric_port *ingress_of(const struct sk_buff *skb, const struct net *net,
				      unsigned int index)
{
	struct fabric_port *port = fabric_lossless_port_at(net, skb->skb_iif);

	if (port && index < port->class_count && fabric_is_lossless(&port->classes[index]))
		return port;
	return NULL;
}

static int admit_at_ingress(struct fabric_port *port, unsigned int index, u64 len, u64 now)
{
	struct fabric_class *class = &port->classes[index];
	const struct fabric_class_opt *opt = &class->opt;

	if (!class->in_headroom &&
	    refusal(port, class, &class->ingress, opt->xoff, opt->reserve, len) == ADMITTED) {
		book(port, &class->ingress, opt->reserve, len);
		return ADMITTED;
	}
	if (opt->flags & FABRIC_CLASS_CREDITS)
		return FABRIC_DROP_FAULT;
	/* With nothing held there would be no departure to end the pause. */
	if (!class->xoff_sent && (class->ingress.used || len <= opt->headroom)) {
		class->xoff_sent = true;
		fabric_signal(port, index, FABRIC_XOFF, 0, now);
	}
	if (class->in_headroom + len > opt->headroom) {
		class->counters.overflows++;
		return FABRIC_DROP_HEADROOM;
	}
	class->in_headroom += len;
	class->counters.headroom_peak = max(class->counters.headroom_peak, class->in_headroom);
	return ADMITTED;
}

/* What came on credit and is not held against it gives the credit back at once. */
static void note_arrival(struct fabric_port *ingress, unsigned int index, u64 len, bool held,
			 u64 now)
{
	if (!ingress || !(ingress->classes[index].opt.flags & FABRIC_CLASS_CREDITS))
		return;
	ingress->classes[index].arrived += len;
	if (!held)
		fabric_signal(ingress, index, FABRIC_CREDIT, len, now);
}

/* Returns the cause of a drop, or a negative number if the packet has been charged. */
int fabric_admit(struct fabric_port *port, unsigned int index, struct sk_buff *skb, u64 now)
{
	struct fabric_class *class = &port->classes[index];
	struct fabric_port *ingress = ingress_of(skb, port->net, index);
	u64 len = qdisc_pkt_len(skb);
	int cause = ADMITTED;

	fabric_cb(skb)->ingress = NULL;
	if (ingress && fabric_is_lossless(class)) {
		cause = admit_at_ingress(ingress, index, len, now);
		if (cause == ADMITTED) {
			refcount_inc(&ingress->references);
			fabric_cb(skb)->ingress = ingress;
		}
	} else if (fabric_drops_early(class, skb)) {
		cause = FABRIC_DROP_WRED;
	} else {
		/* Open vSwitch's slow path forgets where a packet came in. It must not cause loss.
		 */
		if (!(class->opt.flags & FABRIC_CLASS_ENDLESS) &&
		    (skb->skb_iif || !fabric_is_lossless(class)))
			cause = refusal(port, class, &class->egress, class->opt.limit,
					egress_reserve(class), len);
		if (cause == ADMITTED)
			book(port, &class->egress, egress_reserve(class), len);
	}
	note_arrival(ingress, index, len, fabric_cb(skb)->ingress, now);
	return cause;
}

/* For a packet that is charged to no account */
void fabric_pass_ingress(struct fabric_port *port, unsigned int index, struct sk_buff *skb, u64 now)
{
	note_arrival(ingress_of(skb, port->net, index), index, qdisc_pkt_len(skb), false, now);
}

static void release_at_ingress(struct fabric_port *port, unsigned int index, u64 len, u64 now)
{
	struct fabric_class *class = &port->classes[index];
	const struct fabric_class_opt *opt = &class->opt;
	u64 from_headroom = min(class->in_headroom, len);
	struct fabric_account resumed;

	class->in_headroom -= from_headroom;
	book(port, &class->ingress, opt->reserve, from_headroom - len);
	if (opt->flags & FABRIC_CLASS_CREDITS)
		fabric_signal(port, index, FABRIC_CREDIT, len, now);
	if (!class->xoff_sent || class->in_headroom)
		return;
	resumed.used = class->ingress.used + opt->xon_gap;
	resumed.pooled = pooled(resumed.used, opt->reserve);
	if (!class->ingress.used ||
	    (resumed.used <= opt->xoff &&
	     refusal(port, class, &resumed, FABRIC_NEVER, opt->reserve, 1) == ADMITTED)) {
		class->xoff_sent = false;
		fabric_signal(port, index, FABRIC_XON, 0, now);
	}
}

void fabric_release(struct fabric_port *port, unsigned int index, struct sk_buff *skb, u64 now)
{
	struct fabric_port *ingress = fabric_cb(skb)->ingress;
	struct fabric_class *class = &port->classes[index];

	if (ingress) {
		release_at_ingress(ingress, index, qdisc_pkt_len(skb), now);
		fabric_put(ingress);
	} else {
		book(port, &class->egress, egress_reserve(class), -(s64)qdisc_pkt_len(skb));
	}
}
