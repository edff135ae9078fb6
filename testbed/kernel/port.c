// SPDX-License-Identifier: GPL-2.0-only
/*
 * sch_fabric: one port of a switch or a NIC, as a root qdisc.
 *
 * This file is the data path: classifying, marking, shaping and scheduling. Strict classes go
 * first, in order. Weighted classes share by fair queueing: whichever has had the least service
 * goes next, and waiting earns no credit. So do the flows of an endless class, except that a flow
 * pays for a frame before it is sent, because it is forgotten as soon as it is empty.
 */
#include <linux/ip.h>
#include <linux/module.h>
#include <linux/udp.h>
#include <net/inet_ecn.h>

#include "fabric.h"

#define ROCE_PORT	4791
#define SERVICE_SHIFT	24
#define HEAVIEST_MARK	63
#define WEIGHT_STEP	73562	/* 2^(1/6), in 1/65536 */
#define HALF_A_STEP	69433

DEFINE_SPINLOCK(fabric_lock);
LIST_HEAD(fabric_ports);
static struct kmem_cache *flow_cache;

void fabric_put(struct fabric_port *port)
{
	unsigned int i;

	if (!refcount_dec_and_test(&port->references))
		return;
	for (i = 0; i < port->class_count; i++) {
		struct fabric_class *class = &port->classes[i];

		WARN_ON_ONCE(class->egress.used || class->ingress.used || class->in_headroom);
		fabric_gauge_free(&class->gauge);
	}
	fabric_gauge_free(&port->gauge);
	if (port->pool && !--port->pool->ports) {
		WARN_ON_ONCE(port->pool->used);
		list_del(&port->pool->node);
		kfree(port->pool);
	}
	kfree(port);
}

void fabric_wake_by(struct fabric_port *port, u64 time)
{
	struct hrtimer *timer = &port->watchdog.timer;

	if (time == FABRIC_NEVER)
		return;
	if (!hrtimer_is_queued(timer) || time < ktime_to_ns(hrtimer_get_softexpires(timer)))
		qdisc_watchdog_schedule_ns(&port->watchdog, time);
}

static void charge(struct fabric_bucket *bucket, u64 rate, u64 burst, u64 bytes, u64 now)
{
	if (!rate)
		return;
	bucket->next = max(bucket->next, now - min(burst, now)) +
		       div64_u64_rem(bytes * NSEC_PER_SEC + bucket->remainder, rate,
				     &bucket->remainder);
}

/* SplitMix64, as a fraction of FABRIC_CERTAIN */
static u64 draw(u64 *state)
{
	u64 z = *state += 0x9e3779b97f4a7c15ULL;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
	z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
	return (z ^ z >> 31) >> 32;
}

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
	       (chance && draw(&class->random) >= FABRIC_CERTAIN - chance);
}

static bool can_mark(const struct fabric_class *class, struct sk_buff *skb)
{
	return class->opt.flags & (FABRIC_CLASS_MARK_ON_ENQUEUE | FABRIC_CLASS_MARK_ON_DEQUEUE) &&
	       skb->protocol == htons(ETH_P_IP) &&
	       pskb_network_may_pull(skb, sizeof(struct iphdr)) &&
	       !INET_ECN_is_not_ect(ipv4_get_dsfield(ip_hdr(skb)));
}

/* An IPv4 header without options, and the start of what follows it */
struct headers {
	struct iphdr ip;
	union {
		u32 ports;
		struct udphdr udp;
	};
	u32 roce_opcode;
	u32 roce_queue_pair;
};

static const struct headers *headers_of(const struct sk_buff *skb, struct headers *copy)
{
	int offset = skb_network_offset(skb);

	memset(copy, 0, sizeof(*copy));
	if (skb->protocol == htons(ETH_P_IP) && offset >= 0 && offset < skb->len)
		skb_copy_bits(skb, offset, copy, min_t(int, sizeof(*copy), skb->len - offset));
	return copy;
}

static bool is_roce(const struct headers *h)
{
	return h->ip.protocol == IPPROTO_UDP && h->udp.dest == htons(ROCE_PORT);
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

static void mark(struct fabric_class *class, struct sk_buff *skb)
{
	const struct fabric_class_opt *opt = &class->opt;
	u64 each, any;

	if (!can_mark(class, skb))
		return;
	each = ramp(class, opt->ecn_min, opt->ecn_max, opt->ecn_probability);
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

static unsigned int classify(struct Qdisc *sch, struct fabric_port *port, struct sk_buff *skb)
{
	unsigned int minor = TC_H_MIN(skb->priority);
	struct headers copy;

	if (port->opt.flags & FABRIC_PORT_BY_DSCP)
		return port->opt.class_of_dscp[headers_of(skb, &copy)->ip.tos >> 2];
	if (TC_H_MAJ(skb->priority) == sch->handle && minor && minor <= port->class_count)
		return minor - 1;
	return port->opt.default_class;
}

/* A RoCE queue pair is one flow, whatever source ports it sprays with. */
static u64 flow_key(const struct sk_buff *skb)
{
	struct headers copy;
	const struct headers *h = headers_of(skb, &copy);

	if (is_roce(h))
		return h->roce_queue_pair;
	return (u64)(__force u32)h->ip.daddr << 32 | h->ports;
}

static struct fabric_flow *flow_for(struct fabric_class *class, const struct sk_buff *skb)
{
	u64 key = class->opt.flags & FABRIC_CLASS_ENDLESS ? flow_key(skb) : 0;
	struct fabric_flow *flow;

	list_for_each_entry(flow, &class->flows, node)
		if (flow->key == key)
			return flow;
	flow = kmem_cache_alloc(flow_cache, GFP_ATOMIC);
	if (flow) {
		__skb_queue_head_init(&flow->packets);
		flow->key = key;
		flow->service = class->flow_service + qdisc_pkt_len(skb);
		list_add_tail(&flow->node, &class->flows);
	}
	return flow;
}

static void free_if_empty(struct fabric_flow *flow)
{
	if (flow && skb_queue_empty(&flow->packets)) {
		list_del(&flow->node);
		kmem_cache_free(flow_cache, flow);
	}
}

static void count(struct Qdisc *sch, struct fabric_class *class, struct sk_buff *skb, int way,
		  u64 now)
{
	s64 bytes = way * (s64)qdisc_pkt_len(skb);

	fabric_gauge_add(&class->gauge, bytes, now);
	fabric_gauge_add(&fabric_port_of(sch)->gauge, bytes, now);
	class->counters.recent_peak = max(class->counters.recent_peak, class->gauge.depth);
	class->counters.waiting += way;
	sch->qstats.backlog += bytes;
	sch->q.qlen += way;
}

static int fabric_enqueue(struct sk_buff *skb, struct Qdisc *sch, struct sk_buff **to_free)
{
	struct fabric_port *port = fabric_port_of(sch);
	int cause = FABRIC_DROP_FAULT;
	struct fabric_class *class;
	struct fabric_flow *flow;
	u64 now = ktime_get_ns();
	unsigned int index;

	spin_lock(&fabric_lock);
	index = classify(sch, port, skb);
	class = &port->classes[index];
	flow = flow_for(class, skb);
	if (flow)
		cause = fabric_admit(port, index, skb, dev_net(qdisc_dev(sch)), now);
	if (cause >= 0) {
		class->counters.drops[cause]++;
		free_if_empty(flow);
		spin_unlock(&fabric_lock);
		return qdisc_drop(skb, sch, to_free);
	}
	if (class->opt.flags & FABRIC_CLASS_MARK_ON_ENQUEUE)
		mark(class, skb);
	__skb_queue_tail(&flow->packets, skb);
	count(sch, class, skb, 1, now);
	spin_unlock(&fabric_lock);
	return NET_XMIT_SUCCESS;
}

/* Service counts wrap around, and one that has fallen behind catches up at once. */
static u64 lead(u64 service, u64 latest)
{
	return max_t(s64, service - latest, 0);
}

/* The flow that this class would send from now. Otherwise it lowers @wake to when it might. */
static struct fabric_flow *offer(struct fabric_port *port, unsigned int index, u64 now, u64 *wake)
{
	struct fabric_class *class = &port->classes[index];
	struct fabric_flow *flow, *best = NULL;

	if (class->opt.cap_rate && class->cap.next > now && !list_empty(&class->flows)) {
		*wake = min(*wake, class->cap.next);
		return NULL;
	}
	list_for_each_entry(flow, &class->flows, node) {
		u64 due = port->opt.flags & FABRIC_PORT_HOST ? skb_peek(&flow->packets)->tstamp : 0;

		if (due > now)
			*wake = min(*wake, due);
		else if (!best || lead(flow->service, class->flow_service) <
				  lead(best->service, class->flow_service))
			best = flow;
	}
	if (best && fabric_may_send(port, index, qdisc_pkt_len(skb_peek(&best->packets)), now, wake))
		return best;
	return NULL;
}

static struct sk_buff *take(struct Qdisc *sch, unsigned int index, struct fabric_flow *flow,
			    u64 now)
{
	struct fabric_port *port = fabric_port_of(sch);
	struct sk_buff *skb = __skb_dequeue(&flow->packets);

	free_if_empty(flow);
	count(sch, &port->classes[index], skb, -1, now);
	fabric_release(port, index, skb, now);
	return skb;
}

static struct sk_buff *send(struct Qdisc *sch, unsigned int index, struct fabric_flow *flow,
			    u64 now)
{
	struct fabric_port *port = fabric_port_of(sch);
	struct fabric_class *class = &port->classes[index];
	u64 len = qdisc_pkt_len(skb_peek(&flow->packets)), cost = len + port->opt.overhead;
	struct sk_buff *skb;

	charge(&port->line, port->opt.rate, port->opt.slack, cost, now);
	charge(&port->bucket, port->opt.bucket_rate, port->opt.bucket_burst, cost, now);
	charge(&class->cap, class->opt.cap_rate, class->opt.cap_burst, cost, now);
	if (!(class->opt.flags & FABRIC_CLASS_STRICT)) {
		port->service += lead(class->service, port->service);
		class->service = port->service + div64_u64(cost << SERVICE_SHIFT, class->opt.weight);
	}
	class->flow_service += lead(flow->service, class->flow_service);
	skb = skb_peek_next(skb_peek(&flow->packets), &flow->packets);
	flow->service = class->flow_service + (skb ? qdisc_pkt_len(skb) : 0);
	list_move_tail(&flow->node, &class->flows);

	skb = take(sch, index, flow, now);
	if (class->opt.flags & FABRIC_CLASS_MARK_ON_DEQUEUE)
		mark(class, skb);
	class->sent += len;
	class->counters.bytes += len;
	class->counters.packets++;
	qdisc_bstats_update(sch, skb);
	return skb;
}

static struct sk_buff *choose(struct Qdisc *sch, u64 now, u64 *wake)
{
	struct fabric_port *port = fabric_port_of(sch);
	struct fabric_flow *flow, *best = NULL;
	unsigned int i, chosen = 0;

	for (i = 0; i < port->class_count; i++) {
		flow = offer(port, i, now, wake);
		if (!flow)
			continue;
		if (port->classes[i].opt.flags & FABRIC_CLASS_STRICT)
			return send(sch, i, flow, now);
		if (!best || lead(port->classes[i].service, port->service) <
			     lead(port->classes[chosen].service, port->service)) {
			best = flow;
			chosen = i;
		}
	}
	return best ? send(sch, chosen, best, now) : NULL;
}

static struct sk_buff *fabric_dequeue(struct Qdisc *sch)
{
	struct fabric_port *port = fabric_port_of(sch);
	struct sk_buff *skb = NULL;
	u64 now, wake;

	if (!port->gauge.depth)
		return NULL;
	now = ktime_get_ns();
	spin_lock(&fabric_lock);
	wake = max(port->line.next, port->bucket.next);
	if (wake <= now) {
		wake = fabric_hear(port, now);
		skb = choose(sch, now, &wake);
	}
	if (!skb)
		fabric_wake_by(port, wake);
	spin_unlock(&fabric_lock);
	return skb;
}

static void fabric_reset(struct Qdisc *sch)
{
	struct fabric_port *port = fabric_port_of(sch);
	u64 now = ktime_get_ns();
	struct sk_buff_head doomed;
	struct fabric_flow *flow;
	unsigned int i;

	if (!port)
		return;
	__skb_queue_head_init(&doomed);
	spin_lock_bh(&fabric_lock);
	for (i = 0; i < port->class_count; i++)
		while ((flow = list_first_entry_or_null(&port->classes[i].flows,
							struct fabric_flow, node)))
			__skb_queue_tail(&doomed, take(sch, i, flow, now));
	spin_unlock_bh(&fabric_lock);
	qdisc_watchdog_cancel(&port->watchdog);
	__skb_queue_purge(&doomed);
}

struct Qdisc_ops fabric_qdisc_ops __read_mostly = {
	.id		= "fabric",
	.priv_size	= sizeof(struct fabric_port *),
	.enqueue	= fabric_enqueue,
	.dequeue	= fabric_dequeue,
	.peek		= qdisc_peek_dequeued,
	.init		= fabric_init,
	.change		= fabric_change,
	.dump		= fabric_dump,
	.reset		= fabric_reset,
	.destroy	= fabric_destroy,
	.owner		= THIS_MODULE,
};

static int __init fabric_module_init(void)
{
	int err;

	flow_cache = KMEM_CACHE(fabric_flow, 0);
	if (!flow_cache)
		return -ENOMEM;
	err = fabric_signals_init();
	if (err)
		goto no_signals;
	err = fabric_proc_init();
	if (err)
		goto no_proc;
	err = register_qdisc(&fabric_qdisc_ops);
	if (!err)
		return 0;
	fabric_proc_exit();
no_proc:
	fabric_signals_exit();
no_signals:
	kmem_cache_destroy(flow_cache);
	return err;
}

static void __exit fabric_module_exit(void)
{
	unregister_qdisc(&fabric_qdisc_ops);
	fabric_proc_exit();
	fabric_signals_exit();
	kmem_cache_destroy(flow_cache);
}

module_init(fabric_module_init);
module_exit(fabric_module_exit);
MODULE_DESCRIPTION("A switch port with shared buffers, ECN, PFC and credits");
MODULE_LICENSE("GPL");
