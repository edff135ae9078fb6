// SPDX-License-Identifier: GPL-2.0-only
/* Finding ports and pools, and freeing them. Call these with fabric_lock held. */
#include <linux/hashtable.h>

#include "fabric.h"

#define TABLE_BITS 13

LIST_HEAD(fabric_ports);
unsigned int fabric_class_count;
static DEFINE_HASHTABLE(by_id, TABLE_BITS);
static DEFINE_HASHTABLE(lossless_by_interface, TABLE_BITS);
static LIST_HEAD(pools);

struct fabric_port *fabric_port_by_id(u64 id)
{
	struct fabric_port *port;

	hash_for_each_possible(by_id, port, by_id, id)
		if (port->opt.id == id)
			return port;
	return NULL;
}

/* The port on this interface, if it has a lossless class */
struct fabric_port *fabric_lossless_port_at(const struct net *net, int interface)
{
	struct fabric_port *port;

	hash_for_each_possible(lossless_by_interface, port, by_interface, interface)
		if (port->interface == interface && port->net == net)
			return port;
	return NULL;
}

static const char *join_pool(struct fabric_port *port, struct fabric_pool **spare)
{
	struct fabric_pool *pool;

	list_for_each_entry(pool, &pools, node) {
		if (pool->id != port->opt.pool_id)
			continue;
		if (pool->size != port->opt.pool_size)
			return "the pool exists with another size";
		port->pool = pool;
	}
	if (!port->pool) {
		swap(port->pool, *spare);
		port->pool->id = port->opt.pool_id;
		port->pool->size = port->opt.pool_size;
		list_add(&port->pool->node, &pools);
	}
	port->pool->ports++;
	return NULL;
}

/* Joins the pool and the peer, or says why it cannot. Takes *@spare if the pool is new. */
const char *fabric_enrol(struct fabric_port *port, struct fabric_pool **spare)
{
	struct fabric_port *peer = fabric_port_by_id(port->opt.peer_id);
	const char *fault = fabric_port_by_id(port->opt.id) ? "the id is taken" : NULL;
	unsigned int i;

	if (!fault && port->opt.pool_id)
		fault = join_pool(port, spare);
	if (fault)
		return fault;
	if (peer && peer->opt.peer_id == port->opt.id) {
		fabric_forget_peer(peer, ktime_get_ns());
		peer->peer = port;
		port->peer = peer;
	}
	list_add_tail(&port->node, &fabric_ports);
	fabric_class_count += port->class_count;
	hash_add(by_id, &port->by_id, port->opt.id);
	for (i = 0; i < port->class_count; i++)
		if (fabric_is_lossless(&port->classes[i]) && !hash_hashed(&port->by_interface))
			hash_add(lossless_by_interface, &port->by_interface, port->interface);
	return NULL;
}

void fabric_withdraw(struct fabric_port *port)
{
	u64 now = ktime_get_ns();

	list_del(&port->node);
	fabric_class_count -= port->class_count;
	hash_del(&port->by_id);
	hash_del(&port->by_interface);
	if (port->peer) {
		fabric_forget_peer(port->peer, now);
		fabric_event_by(&port->peer->event, now);
	}
	fabric_forget_peer(port, now);
}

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
