// SPDX-License-Identifier: GPL-2.0-only
/*
 * One port of a switch or a NIC, as a root qdisc: classifying, shaping and scheduling.
 *
 * Strict classes go first, in order. Weighted classes share by fair queueing: whichever has had the
 * least service goes next, and waiting earns no credit. So do the flows of an endless class, except
 * that a flow pays for a frame before it is sent, because it is forgotten as soon as it is empty.
 * The headers of a class that trims go before all of them.
 *
 * The stack never dequeues. A port sends into its wire when its own event says so.
 */
#include <linux/module.h>

#include "fabric.h"
#include "headers.h"

#define SERVICE_SHIFT 24

static unsigned int class_of_dscp(const struct fabric_port *port, u8 dscp)
{
	return port->opt.flags & FABRIC_PORT_BY_DSCP ? port->opt.class_of_dscp[dscp] :
						       port->opt.default_class;
}

static unsigned int classify(struct Qdisc *sch, struct fabric_port *port, struct sk_buff *skb)
{
	unsigned int minor = TC_H_MIN(skb->priority);
	struct headers copy;

	if (port->opt.flags & FABRIC_PORT_BY_DSCP)
		return class_of_dscp(port, headers_of(skb, &copy)->ip.tos >> 2);
	if (TC_H_MAJ(skb->priority) == sch->handle && minor && minor <= port->class_count)
		return minor - 1;
	return port->opt.default_class;
}

/* A queue pair is one flow, whatever source ports it sprays with. */
static u64 flow_key(const struct sk_buff *skb)
{
	struct headers copy;
	const struct headers *h = headers_of(skb, &copy);

	if (is_roce(h))
		return h->roce_queue_pair;
	if (is_uet(h))
		return h->uet_contexts;
	return (u64)(__force u32)h->ip.daddr << 32 | h->ports;
}

static struct fabric_flow *flow_with(struct fabric_class *class, u64 key)
{
	struct fabric_flow *flow;

	list_for_each_entry(flow, &class->keyed, keyed)
		if (flow->key == key)
			return flow;
	return NULL;
}

static struct fabric_flow *flow_for(struct fabric_class *class, const struct sk_buff *skb)
{
	struct fabric_flow *flow;
	u64 key;

	if (!(class->opt.flags & FABRIC_CLASS_ENDLESS))
		return &class->fifo;
	key = flow_key(skb);
	flow = flow_with(class, key);
	if (flow)
		return flow;
	flow = kmem_cache_zalloc(fabric_flow_cache, GFP_ATOMIC);
	if (flow) {
		flow->key = key;
		list_add(&flow->keyed, &class->keyed);
	}
	return flow;
}

static void free_if_empty(struct fabric_class *class, struct fabric_flow *flow)
{
	if (flow && flow != &class->fifo && !flow->packets.first) {
		list_del(&flow->keyed);
		kmem_cache_free(fabric_flow_cache, flow);
	}
}

/* Service counts wrap around, and one that has fallen behind catches up at once. */
static u64 lead(u64 service, u64 latest)
{
	return max_t(s64, service - latest, 0);
}

/* Puts a flow among those that wait to send, behind all that will have had no more service. */
static void line_up(struct fabric_port *port, struct fabric_class *class, struct fabric_flow *flow,
		    unsigned int len)
{
	struct fabric_flow *ahead;

	flow->service = class->flow_service + len;
	list_for_each_entry_reverse(ahead, &class->flows, node)
		if (lead(ahead->service, class->flow_service) <= len)
			break;
	list_add(&flow->node, &ahead->node);
	port->flows++;
}

static void step_out(struct fabric_port *port, struct fabric_flow *flow)
{
	list_del_init(&flow->node);
	port->flows--;
}

static void count(struct fabric_port *port, struct fabric_class *class, struct sk_buff *skb,
		  int way, u64 now)
{
	s64 bytes = way * (s64)qdisc_pkt_len(skb);

	fabric_gauge_add(&class->gauge, bytes, now);
	if (port->class_count > 1)
		fabric_gauge_add(&port->gauge, bytes, now);
	class->counters.recent_peak = max(class->counters.recent_peak, class->gauge.depth);
	class->counters.waiting += way;
	port->sch->qstats.backlog += bytes;
	port->sch->q.qlen += way;
}

/*
 * When a queue pair may next send. The host bus that follows a NIC's port never drops, so one that
 * has two frames waiting there is held back, and asked again after the bus's next frame.
 */
static u64 source_due(struct fabric_port *port, unsigned int index, struct fabric_source *source,
		      u64 now)
{
	struct fabric_port *bus = port->opt.bus_id ? fabric_port_by_id(port->opt.bus_id) : NULL;
	struct fabric_flow *waiting;

	if (!bus || index >= bus->class_count)
		return now;
	waiting = flow_with(&bus->classes[index], source->key);
	if (!waiting || !waiting->packets.first->next)
		return now;
	return max(bus->line.next, now + 1);
}

/* The flow that this class would send from now. Otherwise it lowers @wake to when it might. */
static struct fabric_flow *offer(struct fabric_port *port, unsigned int index, u64 now, u64 *wake)
{
	struct fabric_class *class = &port->classes[index];
	struct fabric_flow *flow;

	list_for_each_entry(flow, &class->flows, node) {
		const struct sk_buff *skb = flow->packets.first;
		u64 due = skb && port->opt.flags & FABRIC_PORT_HOST ? skb->tstamp : 0;

		if (!skb)
			due = source_due(port, index, fabric_source_of(flow), now);
		if (class->opt.cap_rate && class->cap.next > now) {
			*wake = min(*wake, class->cap.next);
			break;
		}
		if (due <= now) {
			unsigned int len =
				skb ? qdisc_pkt_len(skb) : fabric_source_of(flow)->largest;

			return fabric_may_send(port, index, len, now, wake) ? flow : NULL;
		}
		*wake = min(*wake, due);
	}
	return NULL;
}

/* `flows` counts each of them, so that the port keeps serving. */
static void count_header(struct fabric_port *port, struct fabric_class *class, struct sk_buff *skb,
			 int way)
{
	class->header_bytes += way * (s64)qdisc_pkt_len(skb);
	class->counters.waiting += way;
	port->headers += way;
	port->flows += way;
}

static struct sk_buff *take(struct fabric_port *port, unsigned int index, struct fabric_flow *flow,
			    u64 now)
{
	struct fabric_class *class = &port->classes[index];
	struct sk_buff *skb = fabric_fifo_pop(&flow->packets);

	if (flow == &class->headers) {
		count_header(port, class, skb, -1);
		return skb;
	}
	step_out(port, flow);
	if (flow->packets.first) {
		line_up(port, class, flow, qdisc_pkt_len(flow->packets.first));
		port->next_up = flow->packets.first;
		port->after_next = flow->packets.first->next;
	}
	free_if_empty(class, flow);
	count(port, class, skb, -1, now);
	fabric_release(port, index, skb, now);
	return skb;
}

static void send(struct fabric_port *port, unsigned int index, struct fabric_flow *flow, u64 now)
{
	struct fabric_class *class = &port->classes[index];
	struct sk_buff *skb;
	u64 cost;

	if (flow != &class->headers)
		class->flow_service += lead(flow->service, class->flow_service);
	if (flow->packets.first) {
		skb = take(port, index, flow, now);
	} else {
		step_out(port, flow);
		skb = fabric_source_of(flow)->pull(fabric_source_of(flow), now);
		if (!skb)
			return;
	}
	cost = qdisc_pkt_len(skb) + port->opt.overhead;
	fabric_charge(&port->line, port->opt.rate, port->opt.slack, cost, now);
	fabric_charge(&port->bucket, port->opt.bucket_rate, port->opt.bucket_burst, cost, now);
	fabric_charge(&class->cap, class->opt.cap_rate, class->opt.cap_burst, cost, now);
	if (port->class_count > 1 && !(class->opt.flags & FABRIC_CLASS_STRICT)) {
		port->service += lead(class->service, port->service);
		class->service =
			port->service + div64_u64(cost << SERVICE_SHIFT, class->opt.weight);
	}
	if (class->opt.flags & FABRIC_CLASS_MARK_ON_DEQUEUE)
		fabric_mark(class, skb);
	class->sent += qdisc_pkt_len(skb);
	class->counters.bytes += qdisc_pkt_len(skb);
	class->counters.packets++;
	qdisc_bstats_update(port->sch, skb);
	fabric_wire_send(port, skb, now);
}

/* Returns false if no class may send now. */
static bool send_next(struct fabric_port *port, u64 now, u64 *wake)
{
	struct fabric_flow *flow, *best = NULL;
	unsigned int i, chosen = 0;

	for (i = 0; port->headers && i < port->class_count; i++) {
		if (port->classes[i].headers.packets.first) {
			send(port, i, &port->classes[i].headers, now);
			return true;
		}
	}
	for (i = 0; i < port->class_count; i++) {
		bool strict = port->classes[i].opt.flags & FABRIC_CLASS_STRICT;

		flow = offer(port, i, now, wake);
		if (!flow)
			continue;
		if (strict || !best ||
		    lead(port->classes[i].service, port->service) <
			    lead(port->classes[chosen].service, port->service)) {
			best = flow;
			chosen = i;
		}
		if (strict)
			break;
	}
	if (best)
		send(port, chosen, best, now);
	return best;
}

static u64 free_at(const struct fabric_port *port)
{
	return max(port->line.next, port->bucket.next);
}

void fabric_port_fetch(const struct fabric_event *event)
{
	const struct fabric_port *port = container_of(event, struct fabric_port, event);

	fabric_fetch(port, sizeof(*port) + offsetof(struct fabric_class, keyed));
	fabric_fetch(&port->sch->q, 2 * FABRIC_LINE);
	fabric_fetch(port->next_up, sizeof(struct sk_buff));
	fabric_fetch(port->after_next, FABRIC_LINE);
}

void fabric_serve(struct fabric_event *event, u64 now)
{
	struct fabric_port *port = container_of(event, struct fabric_port, event);
	u64 wake = FABRIC_NEVER;

	port->serving = true;
	while (port->flows && (wake = free_at(port)) <= now) {
		wake = fabric_hear(port, now);
		if (!send_next(port, now, &wake))
			break;
	}
	port->serving = false;
	if (port->flows)
		fabric_event_by(event, wake);
}

static void serve_soon(struct fabric_port *port, u64 now)
{
	if (!port->serving)
		fabric_event_by(&port->event, max(free_at(port), now));
}

void fabric_source_offer(struct fabric_source *source, bool ready, u64 now)
{
	struct fabric_port *port = source->port;

	if (ready == !list_empty(&source->flow.node) || (ready && !port->sch))
		return;
	if (!ready) {
		step_out(port, &source->flow);
		return;
	}
	port->next_up = source;
	line_up(port, &port->classes[class_of_dscp(port, source->dscp)], &source->flow,
		source->likely);
	serve_soon(port, now);
}

static bool enqueue_header(struct fabric_port *port, struct fabric_class *class,
			   struct sk_buff *skb)
{
	if (class->header_bytes + qdisc_pkt_len(skb) > class->opt.header_limit) {
		class->counters.drops[FABRIC_DROP_LIMIT]++;
		return false;
	}
	fabric_fifo_push(&class->headers.packets, skb);
	count_header(port, class, skb, 1);
	return true;
}

/* Returns false if the frame is to be dropped. */
static bool enqueue(struct fabric_port *port, struct sk_buff *skb, u64 now)
{
	unsigned int index = classify(port->sch, port, skb);
	struct fabric_class *class = &port->classes[index];
	bool trims = class->opt.header_limit;
	struct fabric_flow *flow;
	int cause;

	if (trims && fabric_is_header(skb)) {
		fabric_pass_ingress(port, index, skb, now);
		return enqueue_header(port, class, skb);
	}
	flow = flow_for(class, skb);
	cause = flow ? fabric_admit(port, index, skb, now) : FABRIC_DROP_FAULT;
	if (cause >= 0 && cause <= FABRIC_DROP_POOL && trims && fabric_trim(port, skb)) {
		class->counters.trims++;
		return enqueue_header(port, class, skb);
	}
	if (cause >= 0) {
		class->counters.drops[cause]++;
		free_if_empty(class, flow);
		return false;
	}
	if (class->opt.flags & FABRIC_CLASS_MARK_ON_ENQUEUE)
		fabric_mark(class, skb);
	if (!flow->packets.first)
		line_up(port, class, flow, qdisc_pkt_len(skb));
	fabric_fifo_push(&flow->packets, skb);
	count(port, class, skb, 1, now);
	return true;
}

void fabric_inject(struct fabric_port *port, struct sk_buff *skb, u64 now)
{
	if (enqueue(port, skb, now))
		serve_soon(port, now);
	else
		kfree_skb(skb);
}

static int fabric_enqueue(struct sk_buff *skb, struct Qdisc *sch, struct sk_buff **to_free)
{
	struct fabric_port *port = fabric_port_of(sch);
	bool queued;
	u64 now;

	spin_lock(&fabric_lock);
	now = ktime_get_ns();
	if (skb->mark && !(port->opt.flags & FABRIC_PORT_HOST))
		port = fabric_adapt(port, skb, now);
	queued = enqueue(port, skb, now);
	if (queued)
		fabric_serve(&port->event, now);
	spin_unlock(&fabric_lock);
	return queued ? NET_XMIT_SUCCESS : qdisc_drop(skb, sch, to_free);
}

static struct sk_buff *nothing(struct Qdisc *sch)
{
	return NULL;
}

void fabric_flush(struct fabric_port *port, bool sources_too)
{
	struct fabric_flow *flow, *next;
	u64 now = ktime_get_ns();
	unsigned int i;

	for (i = 0; i < port->class_count; i++) {
		struct fabric_class *class = &port->classes[i];

		while ((flow = list_first_entry_or_null(&class->keyed, struct fabric_flow, keyed)))
			kfree_skb(take(port, i, flow, now));
		while (class->fifo.packets.first)
			kfree_skb(take(port, i, &class->fifo, now));
		while (class->headers.packets.first)
			kfree_skb(take(port, i, &class->headers, now));
		if (sources_too)
			list_for_each_entry_safe(flow, next, &class->flows, node)
				step_out(port, flow);
	}
}

static void fabric_reset(struct Qdisc *sch)
{
	spin_lock_bh(&fabric_lock);
	if (fabric_port_of(sch))
		fabric_flush(fabric_port_of(sch), false);
	spin_unlock_bh(&fabric_lock);
}

struct Qdisc_ops fabric_qdisc_ops __read_mostly = {
	.id = "fabric",
	.priv_size = sizeof(struct fabric_port *),
	.enqueue = fabric_enqueue,
	.dequeue = nothing,
	.peek = nothing,
	.init = fabric_init,
	.change = fabric_change,
	.dump = fabric_dump,
	.reset = fabric_reset,
	.destroy = fabric_destroy,
	.owner = THIS_MODULE,
};
