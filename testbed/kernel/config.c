// SPDX-License-Identifier: GPL-2.0-only
/* Making, changing, reporting and removing a port. */
#include <linux/module.h>

#include "nic/nic.h"

#define MOST_BYTES  (1ULL << 40)
#define MOST_RATE   (1ULL << 50)
#define MOST_TIME   (3600ULL * NSEC_PER_SEC)
#define MOST_WEIGHT (1ULL << 24)
#define MOST_ALPHA  (1024ULL << FABRIC_ALPHA_SHIFT)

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
	if (max(opt->wire_rate, opt->police_rate) > MOST_RATE ||
	    max3(opt->wire_delay, opt->wire_jitter, opt->police_burst) > MOST_TIME ||
	    max(opt->wire_loss, opt->wire_data_loss) > FABRIC_CERTAIN)
		return "the wire's rate, delay or loss is too high";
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
	if (opt->header_limit && (endless || opt->flags & lossless))
		return "a class that trims needs a limit, and cannot be lossless";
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
			int (*act)(struct Qdisc *, const struct request *,
				   struct netlink_ext_ack *))
{
	struct request *request = kmalloc(sizeof(*request), GFP_KERNEL);
	int err;

	if (!request)
		return -ENOMEM;
	err = parse(opt, request, extack) ?: act(sch, request, extack);
	kfree(request);
	return err;
}

static struct fabric_port *new_port(struct Qdisc *sch, const struct request *request)
{
	struct fabric_port *port = kzalloc(struct_size(port, classes, request->count), GFP_KERNEL);
	u64 now = ktime_get_ns();
	unsigned int i;

	if (!port)
		return NULL;
	refcount_set(&port->references, 1);
	INIT_LIST_HEAD(&port->signals);
	port->sch = sch;
	port->net = dev_net(qdisc_dev(sch));
	port->interface = qdisc_dev(sch)->ifindex;
	port->opt = request->port;
	fabric_wire_init(&port->wire, qdisc_dev(sch), request->port.wire_seed);
	port->gauge.since = now;
	port->class_count = request->count;
	for (i = 0; i < request->count; i++) {
		struct fabric_class *class = &port->classes[i];

		class->opt = request->classes[i];
		class->gauge.since = now;
		class->paused_since = FABRIC_NEVER;
		class->random = request->port.seed + i;
		INIT_LIST_HEAD(&class->flows);
		INIT_LIST_HEAD(&class->keyed);
	}
	return port;
}

static void retire(struct fabric_port *port)
{
	fabric_event_release(&port->event);
	fabric_wire_release(&port->wire);
	port->sch = NULL;
	fabric_put(port);
}

/* If this fails, the kernel calls fabric_destroy(). */
static int create(struct Qdisc *sch, const struct request *request, struct netlink_ext_ack *extack)
{
	struct fabric_pool *spare;
	struct fabric_port *port;
	const char *fault = NULL;
	int err = -ENOMEM;

	if (sch->parent != TC_H_ROOT)
		return refuse(extack, "it must be the root qdisc");
	port = new_port(sch, request);
	if (!port)
		return err;
	spare = kzalloc(sizeof(*spare), GFP_KERNEL);
	if (spare)
		err = fabric_event_init(&port->event, fabric_serve) ?:
			      fabric_event_init(&port->wire.event, fabric_wire_deliver);
	port->event.fetch = fabric_port_fetch;
	port->wire.event.fetch = fabric_wire_fetch;

	spin_lock_bh(&fabric_lock);
	if (!err)
		fault = fabric_enrol(port, &spare);
	if (err || fault)
		retire(port);
	else
		*(struct fabric_port **)qdisc_priv(sch) = port;
	spin_unlock_bh(&fabric_lock);
	kfree(spare);
	if (err || fault)
		return err ?: refuse(extack, fault);
	sch->limit = INT_MAX;
	if (port->opt.flags & FABRIC_PORT_HOST)
		return netdev_rx_handler_register(qdisc_dev(sch), nic_receive, port);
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
	    (opt->flags ^ port->opt.flags) & FABRIC_PORT_HOST ||
	    opt->pool_id != port->opt.pool_id || request->count != port->class_count)
		return refuse(
			extack,
			"the ids, the role, the pool and the number of classes cannot change");
	for (i = 0; i < port->class_count; i++)
		if ((request->classes[i].flags ^ port->classes[i].opt.flags) & fixed)
			return refuse(extack, "a class's flow control cannot change");

	spin_lock_bh(&fabric_lock);
	fabric_hear(port, now);
	if (opt->wire_seed != port->opt.wire_seed)
		port->wire.random = opt->wire_seed;
	port->opt = *opt;
	if (port->pool)
		port->pool->size = opt->pool_size;
	for (i = 0; i < port->class_count; i++) {
		struct fabric_class *class = &port->classes[i];

		class->opt = request->classes[i];
		/* A stall for credits goes on until the port next tries to send. */
		if (opt->flags & FABRIC_PORT_CUT || !(class->opt.flags & FABRIC_CLASS_CREDITS))
			fabric_note_pause(class, class->xoff && !(opt->flags & FABRIC_PORT_CUT),
					  now);
	}
	fabric_event_by(&port->event, now);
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

	if (!port)
		return;
	if (rcu_access_pointer(qdisc_dev(sch)->rx_handler_data) == port)
		netdev_rx_handler_unregister(qdisc_dev(sch));
	spin_lock_bh(&fabric_lock);
	*(struct fabric_port **)qdisc_priv(sch) = NULL;
	fabric_flush(port, true);
	fabric_withdraw(port);
	retire(port);
	spin_unlock_bh(&fabric_lock);
}
