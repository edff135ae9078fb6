// SPDX-License-Identifier: GPL-2.0-only
/* Creating, routing and destroying queue pairs. The owner's calls come here one at a time. */
#include <linux/uaccess.h>

#include "nic/nic.h"

int nic_create(const struct nic_create *request)
{
	struct nic_queue_pair *pair;
	s64 paths = request->settings.paths;
	int err = -EFAULT;

	if (request->index < 0 || request->index >= nic->pair_count ||
	    !roce_settings_are_valid(&request->settings))
		return -EINVAL;
	if (nic->pairs[request->index])
		return -EEXIST;
	pair = kvzalloc(struct_size(pair, paths, paths), GFP_KERNEL);
	if (!pair)
		return -ENOMEM;
	pair->given = *request;
	pair->status = &nic->shared->statuses[request->index];
	roce_receiver_init(&pair->receiver, &pair->given.settings);
	if (!roce_sender_init(&pair->sender, &pair->given.settings))
		err = -ENOMEM;
	else if (!copy_from_user(pair->paths, u64_to_user_ptr(request->paths),
				 paths * sizeof(*pair->paths)))
		err = fabric_event_init(&pair->timer, nic_on_timer);
	if (err) {
		nic_destroy(pair);
		return err;
	}
	spin_lock_bh(&fabric_lock);
	nic->pairs[request->index] = pair;
	spin_unlock_bh(&fabric_lock);
	return 0;
}

/* Lists the different ports in @ids, and returns how many they are, or -E2BIG. */
static int list_ports(const u64 *port_of_path, u32 paths, u64 *ids)
{
	int count = 0, i;

	for (; paths--; port_of_path++) {
		for (i = 0; i < count && ids[i] != *port_of_path;)
			i++;
		if (!*port_of_path || i < count)
			continue;
		if (count == NIC_MOST_PORTS)
			return -E2BIG;
		ids[count++] = *port_of_path;
	}
	return count;
}

/* A routing whose legs have their paths, but not yet their ports */
static struct nic_routing *new_routing(struct nic_queue_pair *pair, const u64 *port_of_path)
{
	const struct roce_settings *settings = &pair->given.settings;
	size_t size = settings->paths * (sizeof(u64) + sizeof(u32));
	struct nic_routing *routing;
	u64 ids[NIC_MOST_PORTS];
	int count = list_ports(port_of_path, settings->paths, ids), i;
	u32 *next, path;

	if (count < 0)
		return ERR_PTR(count);
	routing = kvzalloc(struct_size(routing, legs, count) + size, GFP_KERNEL);
	if (!routing)
		return ERR_PTR(-ENOMEM);
	routing->leg_count = count;
	routing->port_of_path = (void *)routing + struct_size(routing, legs, count);
	memcpy(routing->port_of_path, port_of_path, settings->paths * sizeof(u64));
	next = (u32 *)(routing->port_of_path + settings->paths);
	for (i = 0; i < count; i++) {
		struct nic_leg *leg = &routing->legs[i];
		struct uet_balancer *balancer = &leg->balancer;

		INIT_LIST_HEAD(&leg->source.flow.node);
		leg->source.pull = nic_pull;
		leg->source.largest = settings->path_mtu +
				      (nic_is_uet(pair) ? UET_HEADER_BYTES : ROCE_LONGEST_TEMPLATE);
		leg->source.likely = settings->path_mtu +
				     (nic_is_uet(pair) ? UET_HEADER_BYTES : ROCE_HEADER_BYTES);
		leg->source.dscp = pair->paths[0].tos >> 2 & 0x3f;
		leg->source.key = (__force u32)htonl(pair->paths[0].queue_pair);
		leg->pair = pair;
		leg->port_id = ids[i];
		balancer->paths = next;
		for (path = 0; path < settings->paths; path++)
			if (port_of_path[path] == ids[i])
				balancer->paths[balancer->count++] = path;
		balancer->turn = (u32)settings->first_psn % balancer->count;
		balancer->random = (u64)i << 32 | settings->first_psn;
		next += balancer->count;
	}
	return routing;
}

static bool hold(struct fabric_port **held, u64 id)
{
	struct fabric_port *port = fabric_port_by_id(id);

	if (!port || !(port->opt.flags & FABRIC_PORT_HOST))
		return false;
	refcount_inc(&port->references);
	*held = port;
	return true;
}

static bool hold_ports(struct nic_routing *routing, const struct nic_route *request)
{
	struct nic_leg *leg;

	for (leg = routing->legs; leg < routing->legs + routing->leg_count; leg++)
		if (!hold(&leg->source.port, leg->port_id))
			return false;
	return hold(&routing->reply_port, request->reply_port) &&
	       hold(&routing->cnp_port, request->cnp_port);
}

static void release_ports(struct nic_routing *routing)
{
	struct nic_leg *leg;

	if (!routing)
		return;
	for (leg = routing->legs; leg < routing->legs + routing->leg_count; leg++) {
		if (leg->source.port) {
			fabric_source_offer(&leg->source, false, 0);
			fabric_put(leg->source.port);
		}
	}
	if (routing->reply_port)
		fabric_put(routing->reply_port);
	if (routing->cnp_port)
		fabric_put(routing->cnp_port);
}

static void close_moved_paths(struct nic_queue_pair *pair, const struct nic_routing *routing)
{
	u32 path;

	for (path = 0; pair->routing && path < pair->given.settings.paths; path++)
		if (pair->routing->port_of_path[path] != routing->port_of_path[path])
			roce_sender_close_path(&pair->sender, path);
}

int nic_route(const struct nic_route *request)
{
	struct nic_queue_pair *pair;
	struct nic_routing *routing;
	u64 *port_of_path, now;
	bool valid;

	if (request->index < 0 || request->index >= nic->pair_count || !nic->pairs[request->index])
		return -EINVAL;
	pair = nic->pairs[request->index];
	port_of_path = vmemdup_user(u64_to_user_ptr(request->ports),
				    pair->given.settings.paths * sizeof(u64));
	if (IS_ERR(port_of_path))
		return PTR_ERR(port_of_path);
	routing = new_routing(pair, port_of_path);
	kvfree(port_of_path);
	if (IS_ERR(routing))
		return PTR_ERR(routing);

	spin_lock_bh(&fabric_lock);
	now = ktime_get_ns();
	nic_take_requests(now); /* they were posted first */
	valid = hold_ports(routing, request);
	if (valid) {
		close_moved_paths(pair, routing);
		if (pair->routing)
			roce_sender_on_reroute(&pair->sender);
		swap(pair->routing, routing);
		if (!pair->sender.routed)
			pair->sender.pacer.routed_since = now;
		pair->sender.routed = request->routed;
	}
	release_ports(routing);
	nic_refresh(pair, now);
	spin_unlock_bh(&fabric_lock);
	kvfree(routing);
	return valid ? 0 : -ENODEV;
}

void nic_destroy(struct nic_queue_pair *pair)
{
	spin_lock_bh(&fabric_lock);
	if (nic->pairs[pair->given.index] == pair)
		nic->pairs[pair->given.index] = NULL;
	fabric_event_release(&pair->timer);
	release_ports(pair->routing);
	spin_unlock_bh(&fabric_lock);
	roce_sender_release(&pair->sender);
	roce_receiver_release(&pair->receiver);
	kvfree(pair->routing);
	kvfree(pair);
}
