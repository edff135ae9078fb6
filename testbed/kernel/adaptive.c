// SPDX-License-Identifier: GPL-2.0-only
/*
 * Adaptive routing, after SAI: choosing among a group's ports by their load, for each packet or for
 * each flowlet. The controller's rules mark a packet with the group of next hops that they allow.
 *
 * A port's load is a time: that for which it has lately been sending in an interval, plus that for
 * which its queue will keep it busy. Loads are cut into bands, and a draw decides within the best.
 */
#include <linux/hashtable.h>
#include <linux/jhash.h>
#include <linux/proc_fs.h>

#include "fabric.h"
#include "headers.h"

#define FLOWLETS	  512
#define BANDS_AN_INTERVAL 8
#define SMOOTHING	  4  /* a new sample weighs one over this */
#define MOST_SAMPLES	  64 /* after which the earlier ones no longer count */
#define MOST_TIME	  (3600ULL * NSEC_PER_SEC)

struct flowlet {
	u64 until;
	struct fabric_port *port;
};

struct group {
	struct hlist_node node;
	u64 id, idle, interval, seed, random;
	bool floods;
	u32 flooded;		  /* the hash of the last flow that was */
	struct flowlet *flowlets; /* flows that hash to one entry move together */
	unsigned int count;
	struct fabric_port *ports[];
};

static DEFINE_HASHTABLE(groups, 10);

static struct group *group_with(u64 id)
{
	struct group *group;

	hash_for_each_possible(groups, group, node, id)
		if (group->id == id)
			return group;
	return NULL;
}

static u64 time_for(const struct fabric_port *port, u64 bytes)
{
	return mul_u64_u64_div_u64(bytes, NSEC_PER_SEC, port->opt.rate);
}

static void sample(struct fabric_port *port, u64 interval, u64 now)
{
	struct fabric_load *load = &port->load;
	u64 samples = div64_u64(now - load->sampled_at, interval), sent = 0;
	unsigned int i;
	s64 busy;

	for (i = 0; i < port->class_count; i++)
		sent += port->classes[i].counters.bytes;
	busy = mul_u64_u64_div_u64(time_for(port, sent - load->sent), interval,
				   now - load->sampled_at);
	for (i = 0; i < min_t(u64, samples, MOST_SAMPLES); i++)
		load->busy += (busy - load->busy) / SMOOTHING;
	load->sampled_at = now;
	load->sent = sent;
}

static u64 band_of(struct fabric_port *port, u64 interval, u64 now)
{
	u64 depth = port->class_count > 1 ? port->gauge.depth : port->classes[0].gauge.depth;

	if (now - port->load.sampled_at >= interval)
		sample(port, interval, now);
	return div64_u64((port->load.busy + time_for(port, depth)) * BANDS_AN_INTERVAL, interval);
}

/* Returns NULL if all its ports are gone. */
static struct fabric_port *least_loaded(struct group *group, u64 now)
{
	struct fabric_port *best = NULL;
	u64 least = U64_MAX, equals = 0;
	unsigned int i;

	for (i = 0; i < group->count; i++) {
		u64 band = group->ports[i]->sch ? band_of(group->ports[i], group->interval, now) :
						  U64_MAX;

		if (band == U64_MAX || band > least)
			continue;
		equals = band < least ? 1 : equals + 1;
		least = band;
		if (equals == 1 || !(roce_draw(&group->random) * equals >> 32))
			best = group->ports[i];
	}
	return best;
}

static u32 hash_of(const struct group *group, const struct sk_buff *skb)
{
	struct headers copy;
	const struct headers *h = headers_of(skb, &copy);

	return jhash_3words((__force u32)h->ip.saddr, (__force u32)h->ip.daddr, h->ports,
			    group->seed + (h->ip.tos >> 2));
}

/* Copies that meet again are not copied again. */
static void flood(struct group *group, struct fabric_port *but, struct sk_buff *skb, u64 now)
{
	u32 hash = hash_of(group, skb);
	unsigned int i;

	for (i = 0; hash != group->flooded && i < group->count; i++) {
		struct fabric_port *port = group->ports[i];
		struct sk_buff *copy = port != but && port->sch ? skb_clone(skb, GFP_ATOMIC) : NULL;

		if (copy) {
			copy->dev = qdisc_dev(port->sch);
			fabric_inject(port, copy, now);
		}
	}
	group->flooded = hash;
}

/* Takes the mark off a packet that was sent to @port, and gives the port that it is to leave by. */
struct fabric_port *fabric_adapt(struct fabric_port *port, struct sk_buff *skb, u64 now)
{
	struct group *group = group_with(port->opt.id << 32 | skb->mark);

	skb->mark = 0;
	if (!group)
		return port;
	if (group->floods) {
		flood(group, port, skb, now);
	} else if (group->idle) {
		struct flowlet *flowlet = &group->flowlets[hash_of(group, skb) % FLOWLETS];

		if (now >= flowlet->until || !flowlet->port || !flowlet->port->sch)
			flowlet->port = least_loaded(group, now);
		flowlet->until = now + group->idle;
		port = flowlet->port ?: port;
	} else {
		port = least_loaded(group, now) ?: port;
	}
	skb->dev = qdisc_dev(port->sch);
	return port;
}

/* Call this with fabric_lock held. */
static void release(struct group *group)
{
	if (!group)
		return;
	hash_del(&group->node);
	while (group->count)
		fabric_put(group->ports[--group->count]);
	kfree(group->flowlets);
	kfree(group);
}

static int define(const struct fabric_group_opt *opt, unsigned int count)
{
	struct group *group = kzalloc(struct_size(group, ports, count), GFP_KERNEL);
	struct fabric_port *port;
	int err;

	if (!group)
		return -ENOMEM;
	*group = (struct group){ .id = opt->id,
				 .idle = opt->idle,
				 .interval = opt->interval,
				 .seed = opt->seed,
				 .random = opt->seed,
				 .floods = opt->floods };
	if (opt->idle)
		group->flowlets = kcalloc(FLOWLETS, sizeof(*group->flowlets), GFP_KERNEL);
	spin_lock_bh(&fabric_lock);
	while (group->count < count && (port = fabric_port_by_id(opt->ports[group->count]))) {
		refcount_inc(&port->references);
		group->ports[group->count++] = port;
	}
	err = group->count < count ? -ENODEV : opt->idle && !group->flowlets ? -ENOMEM : 0;
	release(err ? group : group_with(opt->id));
	if (!err)
		hash_add(groups, &group->node, group->id);
	spin_unlock_bh(&fabric_lock);
	return err;
}

static ssize_t write_group(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	size_t count = (size - sizeof(struct fabric_group_opt)) / sizeof(u64);
	struct fabric_group_opt *opt;
	int err = -EINVAL;

	if (size <= sizeof(*opt) || size % sizeof(u64) || count > FABRIC_MOST_MEMBERS)
		return err;
	opt = memdup_user(from, size);
	if (IS_ERR(opt))
		return PTR_ERR(opt);
	if (opt->interval && max(opt->interval, opt->idle) <= MOST_TIME)
		err = define(opt, count);
	kfree(opt);
	return err ?: (ssize_t)size;
}

static const struct proc_ops group_ops = {
	.proc_write = write_group,
	.proc_lseek = noop_llseek,
};

bool fabric_groups_init(struct proc_dir_entry *directory)
{
	return proc_create("groups", 0200, directory, &group_ops);
}

void fabric_groups_exit(void)
{
	struct hlist_node *next;
	struct group *group;
	unsigned int bucket;

	spin_lock_bh(&fabric_lock);
	hash_for_each_safe(groups, bucket, next, group, node) release(group);
	spin_unlock_bh(&fabric_lock);
}
