// SPDX-License-Identifier: GPL-2.0-only
/* ECN marking and WRED: acting on a queue's depth before it is full. */
#include <net/inet_ecn.h>

#include "fabric.h"
#include "headers.h"

#define HEAVIEST_MARK 63
#define WEIGHT_STEP   73562 /* 2^(1/6), in 1/65536 */
#define HALF_A_STEP   69433

/* Nothing below @low, rising to @probability at @high, and certain from there on */
static u64 ramp(const struct fabric_class *class, u64 low, u64 high, u64 probability)
{
	u64 depth = class->gauge.depth;

	if (depth < low || depth >= high)
		return depth >= high ? FABRIC_CERTAIN : 0;
	return mul_u64_u64_div_u64(probability, depth - low, high - low);
}

/* The chance that any of @draws draws hits */
static u64 any_of(u64 draws, u64 chance)
{
	u64 spared = FABRIC_CERTAIN, once = FABRIC_CERTAIN - chance;

	for (; draws; draws >>= 1) {
		if (draws & 1)
			spared = mul_u64_u64_shr(spared, once, 32);
		once = mul_u64_u64_shr(once, once, 32);
	}
	return FABRIC_CERTAIN - spared;
}

static bool hits(struct fabric_class *class, u64 chance)
{
	return chance == FABRIC_CERTAIN ||
	       (chance && roce_draw(&class->random) >= FABRIC_CERTAIN - chance);
}

static bool can_mark(const struct fabric_class *class, struct sk_buff *skb)
{
	return class->opt.flags & (FABRIC_CLASS_MARK_ON_ENQUEUE | FABRIC_CLASS_MARK_ON_DEQUEUE) &&
	       skb->protocol == htons(ETH_P_IP) &&
	       pskb_network_may_pull(skb, sizeof(struct iphdr)) &&
	       !INET_ECN_is_not_ect(ipv4_get_dsfield(ip_hdr(skb)));
}

/*
 * A shrunk packet stands for many, of which @marked (in 1/65536) are marked on average. That goes
 * into six reserved bits which the ICRC leaves out, in sixths of a doubling, for the receiver.
 */
static void weigh_mark(struct sk_buff *skb, u64 marked)
{
	unsigned int at = skb_network_offset(skb) + offsetof(struct headers, roce_queue_pair);
	struct headers copy;
	u8 weight = 0;

	for (; marked > HALF_A_STEP && weight < HEAVIEST_MARK; weight++)
		marked = div64_u64(marked << 16, WEIGHT_STEP);
	if (weight && is_roce(headers_of(skb, &copy)) && !skb_ensure_writable(skb, at + 1))
		skb->data[at] = max(skb->data[at], weight);
}

void fabric_mark(struct fabric_class *class, struct sk_buff *skb)
{
	const struct fabric_class_opt *opt = &class->opt;
	u64 each, any;

	each = ramp(class, opt->ecn_min, opt->ecn_max, opt->ecn_probability);
	if (!each || !can_mark(class, skb))
		return;
	any = any_of(opt->ecn_draws, each);
	if (!hits(class, any) ||
	    skb_ensure_writable(skb, skb_network_offset(skb) + sizeof(struct iphdr)))
		return;
	class->counters.marks += INET_ECN_set_ce(skb);
	weigh_mark(skb, mul_u64_u64_div_u64(opt->ecn_draws << 16, each, any));
}

bool fabric_drops_early(struct fabric_class *class, struct sk_buff *skb)
{
	const struct fabric_class_opt *opt = &class->opt;

	return opt->wred_max && !can_mark(class, skb) &&
	       hits(class, ramp(class, opt->wred_min, opt->wred_max, opt->wred_probability));
}
