// SPDX-License-Identifier: GPL-2.0-only
/* Making, changing, reporting and removing a port. */
#include <linux/module.h>

#include "fabric.h"

#define MOST_BYTES	(1ULL << 40)
#define MOST_RATE	(1ULL << 50)
#define MOST_TIME	(3600ULL * NSEC_PER_SEC)
#define MOST_WEIGHT	(1ULL << 24)
#define MOST_ALPHA	(1024ULL << FABRIC_ALPHA_SHIFT)

static LIST_HEAD(pools);

static const struct nla_policy policy[__TCA_FABRIC_MAX] = {
	[TCA_FABRIC_PORT]	= NLA_POLICY_EXACT_LEN(sizeof(struct fabric_port_opt)),
	[TCA_FABRIC_CLASSES]	= {
		.type = NLA_BINARY,
		.len = FABRIC_MAX_CLASSES * sizeof(struct fabric_class_opt),
	},
};

struct request {
	struct fabric_port_opt port;
	struct fabric_class_opt classes[FABRIC_MAX_CLASSES];
	unsigned int count;
};

static const char *port_fault(const struct fabric_port_opt *opt, unsigned int count)
{
	unsigned int i;

	if (!opt->id || opt->id == opt->peer_id)
		return "a port needs an id, other than its peer's";
	if (opt->flags & ~FABRIC_PORT_FLAGS)
		return "unknown port flags";
	if (!opt->rate || max(opt->rate, opt->bucket_rate) > MOST_RATE)
		return "the rate is zero or too high";
	if (opt->overhead > U16_MAX)
		return "the overhead is too large";
	if (max3(opt->slack, opt->bucket_burst, max(opt->signal_delay, opt->transit)) > MOST_TIME)
		return "a time is longer than an hour";
	if (!opt->pool_id != !opt->pool_size || opt->pool_size > MOST_BYTES)
		return "a pool needs both an id and a size of up to 2^40";
	for (i = 0; i < ARRAY_SIZE(opt->class_of_dscp); i++)
		if (opt->class_of_dscp[i] >= count || opt->default_class >= count)
			return "there is no such class";
	return NULL;
}

static const char *class_fault(const struct fabric_class_opt *opt,
			       const struct fabric_port_opt *port)
{
	u64 marking = FABRIC_CLASS_MARK_ON_ENQUEUE | FABRIC_CLASS_MARK_ON_DEQUEUE;
	u64 lossless = FABRIC_CLASS_PFC | FABRIC_CLASS_CREDITS;
	bool endless = opt->flags & FABRIC_CLASS_ENDLESS;

	if (opt->flags & ~FABRIC_CLASS_FLAGS || (opt->flags & marking) == marking ||
	    (opt->flags & lossless) == lossless)
		return "unknown or conflicting class flags";
	if (!opt->weight || opt->weight > MOST_WEIGHT)
		return "the weight is not between 1 and 2^24";
	if (opt->cap_rate > MOST_RATE || opt->cap_burst > MOST_TIME)
		return "the cap is too large";
	if (max3(max3(opt->limit, opt->reserve, opt->ecn_max), max(opt->xoff, opt->xon_gap),
		 opt->headroom) > MOST_BYTES)
		return "a size is above 2^40";
	if (!endless && !opt->limit)
		return "the limit is zero";
	if (port->pool_id && (endless || !opt->alpha || opt->alpha > MOST_ALPHA))
		return "a class in a pool needs a limit, and an alpha of up to 1024";
	if (opt->flags & marking && (opt->ecn_min > opt->ecn_max || !opt->ecn_draws ||
				     opt->ecn_probability > FABRIC_CERTAIN))
		return "ECN needs min <= max, a probability of up to 1, and a draw";
	if (opt->wred_min > opt->wred_max || opt->wred_max > MOST_BYTES ||
	    opt->wred_probability > FABRIC_CERTAIN)
		return "WRED needs min <= max, and a probability of up to 1";
	if (opt->flags & lossless && !(port->flags & FABRIC_PORT_HOST) && !opt->xoff)
		return "a lossless class needs an xoff";
	if (opt->flags & FABRIC_CLASS_CREDITS && (port->pool_id || !port->transit))
		return "credits need a transit time, and cannot come out of a pool";
	return NULL;
}

static int refuse(struct netlink_ext_ack *extack, const char *why)
{
	if (extack)
		extack->_msg = why;
	return -EINVAL;
}

static int parse(struct nlattr *opt, struct request *request, struct netlink_ext_ack *extack)
{
	struct nlattr *tb[__TCA_FABRIC_MAX];
	const char *fault;
	unsigned int i;
	int err, len;

	if (!opt)
		return refuse(extack, "the options are missing");
	err = nla_parse_nested_deprecated(tb, __TCA_FABRIC_MAX - 1, opt, policy, extack);
	if (err)
		return err;
	len = tb[TCA_FABRIC_CLASSES] ? nla_len(tb[TCA_FABRIC_CLASSES]) : 0;
	if (!tb[TCA_FABRIC_PORT] || !len || len % sizeof(struct fabric_class_opt))
		return refuse(extack, "it needs a port and whole classes");
	nla_memcpy(&request->port, tb[TCA_FABRIC_PORT], sizeof(request->port));
	nla_memcpy(request->classes, tb[TCA_FABRIC_CLASSES], sizeof(request->classes));
	request->count = len / sizeof(struct fabric_class_opt);

	fault = port_fault(&request->port, request->count);
	for (i = 0; !fault && i < request->count; i++)
		fault = class_fault(&request->classes[i], &request->port);
	return fault ? refuse(extack, fault) : 0;
}

static int with_request(struct Qdisc *sch, struct nlattr *opt, struct netlink_ext_ack *extack,
			int (*act)(struct Qdisc *, const struct request *, struct netlink_ext_ack *))
{
	struct request *request = kmalloc(sizeof(*request), GFP_KERNEL);
	int err;

	if (!request)
		return -ENOMEM;
	err = parse(opt, request, extack) ?: act(sch, request, extack);
	kfree(request);
	return err;
}

/* Joins the pool and the peer. Takes *@spare if the pool is new. */
static const char *enrol(struct fabric_port *port, struct fabric_pool **spare)
{
	struct fabric_port *other, *peer = NULL;
	struct fabric_pool *pool;

	list_for_each_entry(other, &fabric_ports, node) {
		if (other->opt.id == port->opt.id)
			return "the id is taken";
		if (other->opt.id == port->opt.peer_id && other->opt.peer_id == port->opt.id)
			peer = other;
	}
	list_for_each_entry(pool, &pools, node) {
		if (pool->id != port->opt.pool_id)
			continue;
		if (pool->size != port->opt.pool_size)
			return "the pool exists with another size";
		port->pool = pool;
	}
	if (port->opt.pool_id && !port->pool) {
		swap(port->pool, *spare);
		port->pool->id = port->opt.pool_id;
		port->pool->size = port->opt.pool_size;
		list_add(&port->pool->node, &pools);
	}
	if (port->pool)
		port->pool->ports++;
	if (peer) {
		fabric_forget_peer(peer, ktime_get_ns());
		peer->peer = port;
		port->peer = peer;
	}
	list_add_tail(&port->node, &fabric_ports);
	return NULL;
}

static int create(struct Qdisc *sch, const struct request *request, struct netlink_ext_ack *extack)
{
	struct fabric_pool *spare;
	struct fabric_port *port;
	u64 now = ktime_get_ns();
	const char *fault;
	unsigned int i;

	if (sch->parent != TC_H_ROOT)
		return refuse(extack, "it must be the root qdisc");
	port = kzalloc(struct_size(port, classes, request->count), GFP_KERNEL);
	spare = kzalloc(sizeof(*spare), GFP_KERNEL);
	if (!port || !spare) {
		kfree(port);
		kfree(spare);
		return -ENOMEM;
	}
	refcount_set(&port->references, 1);
	INIT_LIST_HEAD(&port->signals);
	qdisc_watchdog_init(&port->watchdog, sch);
	port->opt = request->port;
	port->gauge.since = now;
	port->class_count = request->count;
	for (i = 0; i < request->count; i++) {
		struct fabric_class *class = &port->classes[i];

		class->opt = request->classes[i];
		class->gauge.since = now;
		class->paused_since = FABRIC_NEVER;
		class->random = request->port.seed + i;
		INIT_LIST_HEAD(&class->flows);
	}

	spin_lock_bh(&fabric_lock);
	fault = enrol(port, &spare);
	if (!fault)
		*(struct fabric_port **)qdisc_priv(sch) = port;
	spin_unlock_bh(&fabric_lock);
	kfree(spare);
	if (fault) {
		kfree(port);
		return refuse(extack, fault);
	}
	sch->limit = INT_MAX;
	return 0;
}

int fabric_init(struct Qdisc *sch, struct nlattr *opt, struct netlink_ext_ack *extack)
{
	return with_request(sch, opt, extack, create);
}

static int update(struct Qdisc *sch, const struct request *request, struct netlink_ext_ack *extack)
{
	u64 fixed = FABRIC_CLASS_ENDLESS | FABRIC_CLASS_PFC | FABRIC_CLASS_CREDITS;
	struct fabric_port *port = fabric_port_of(sch);
	const struct fabric_port_opt *opt = &request->port;
	u64 now = ktime_get_ns();
	unsigned int i;

	if (opt->id != port->opt.id || opt->peer_id != port->opt.peer_id ||
	    opt->pool_id != port->opt.pool_id || request->count != port->class_count)
		return refuse(extack, "the ids, the pool and the number of classes cannot change");
	for (i = 0; i < port->class_count; i++)
		if ((request->classes[i].flags ^ port->classes[i].opt.flags) & fixed)
			return refuse(extack, "a class's flow control cannot change");

	spin_lock_bh(&fabric_lock);
	fabric_hear(port, now);
	port->opt = *opt;
	if (port->pool)
		port->pool->size = opt->pool_size;
	for (i = 0; i < port->class_count; i++) {
		struct fabric_class *class = &port->classes[i];

		class->opt = request->classes[i];
		fabric_note_pause(class, class->xoff && !(opt->flags & FABRIC_PORT_CUT), now);
	}
	fabric_wake_by(port, now);
	spin_unlock_bh(&fabric_lock);
	return 0;
}

int fabric_change(struct Qdisc *sch, struct nlattr *opt, struct netlink_ext_ack *extack)
{
	return with_request(sch, opt, extack, update);
}

int fabric_dump(struct Qdisc *sch, struct sk_buff *skb)
{
	struct fabric_port *port = fabric_port_of(sch);
	size_t size = sizeof(struct fabric_class_opt);
	struct nlattr *nest, *classes;
	unsigned int i;

	nest = nla_nest_start_noflag(skb, TCA_OPTIONS);
	if (!nest || nla_put(skb, TCA_FABRIC_PORT, sizeof(port->opt), &port->opt))
		goto full;
	classes = nla_reserve(skb, TCA_FABRIC_CLASSES, port->class_count * size);
	if (!classes)
		goto full;
	for (i = 0; i < port->class_count; i++)
		memcpy(nla_data(classes) + i * size, &port->classes[i].opt, size);
	return nla_nest_end(skb, nest);
full:
	nla_nest_cancel(skb, nest);
	return -EMSGSIZE;
}

void fabric_destroy(struct Qdisc *sch)
{
	struct fabric_port *port = fabric_port_of(sch);
	u64 now = ktime_get_ns();

	if (!port)
		return;
	spin_lock_bh(&fabric_lock);
	*(struct fabric_port **)qdisc_priv(sch) = NULL;
	list_del(&port->node);
	if (port->peer) {
		fabric_forget_peer(port->peer, now);
		fabric_wake_by(port->peer, now);
	}
	fabric_forget_peer(port, now);
	spin_unlock_bh(&fabric_lock);

	qdisc_watchdog_cancel(&port->watchdog);
	spin_lock_bh(&fabric_lock);
	fabric_put(port);
	spin_unlock_bh(&fabric_lock);
}
