// SPDX-License-Identifier: GPL-2.0-only
/*
 * The wire that a port sends into: a policer, loss, serialisation, delay and jitter, never out of
 * order.
 *
 * It times frames as netem does, without netem's device, timer and softirqs. A port whose wire is
 * netem after all, as on a DCI, has one here that takes no time.
 */
#include <linux/etherdevice.h>
#include <linux/hash.h>

#include "fabric.h"
#include "headers.h"

void fabric_wire_init(struct fabric_wire *wire, struct net_device *dev, u64 seed)
{
	wire->random = seed;
	rcu_read_lock();
	if (dev->rtnl_link_ops && !strcmp(dev->rtnl_link_ops->kind, "veth"))
		wire->far_end = dev->netdev_ops->ndo_get_peer_dev(dev);
	if (wire->far_end)
		wire->far_address = wire->far_end->dev_addr;
	rcu_read_unlock();
}

/* @head is that of the first frame, whose buffer is probably laid out as @like's is. */
static void expect(struct fabric_wire *wire, const void *head, const struct sk_buff *like,
		   u64 arrival)
{
	wire->first_head = head;
	wire->first_shared_info = head + (skb_end_pointer(like) - like->data);
	fabric_event_by(&wire->event, arrival);
}

void fabric_wire_fetch(const struct fabric_event *event)
{
	const struct fabric_wire *wire = container_of(event, struct fabric_wire, event);

	fabric_fetch(wire->frames.first, sizeof(struct sk_buff));
	fabric_fetch(wire->first_head, FABRIC_LINE);
	fabric_fetch(wire->first_shared_info, FABRIC_LINE);
	fabric_fetch(wire->far_end, 5 * FABRIC_LINE);
	fabric_fetch(wire->far_address, ETH_ALEN);
}

static bool conforms(struct fabric_port *port, const struct sk_buff *skb, u64 now)
{
	const struct fabric_port_opt *opt = &port->opt;
	struct fabric_bucket after = port->wire.policer;

	fabric_charge(&after, opt->police_rate, opt->police_burst, skb->len + opt->overhead, now);
	if (after.next > now)
		return false;
	port->wire.policer = after;
	return true;
}

static bool is_lost(struct fabric_port *port, const struct sk_buff *skb)
{
	u64 chance = port->opt.wire_loss;
	struct headers copy;

	if (chance != port->opt.wire_data_loss && is_write(headers_of(skb, &copy)))
		chance = port->opt.wire_data_loss;
	return chance && roce_draw(&port->wire.random) < chance;
}

void fabric_wire_send(struct fabric_port *port, struct sk_buff *skb, u64 now)
{
	const struct fabric_port_opt *opt = &port->opt;
	struct fabric_wire *wire = &port->wire;
	u64 arrival = now + opt->wire_delay;

	if (dev_nit_active(skb->dev))
		dev_queue_xmit_nit(skb, skb->dev);
	if (wire->far_end && skb->len <= skb->dev->mtu + ETH_HLEN) /* or veth will count it */
		dev_sw_netstats_tx_add(skb->dev, 1, skb->len);
	if (opt->police_rate && !conforms(port, skb, now)) {
		wire->policed++;
		kfree_skb(skb);
		return;
	}
	if (is_lost(port, skb)) {
		wire->lost++;
		kfree_skb(skb);
		return;
	}
	if (opt->wire_jitter)
		arrival += mul_u64_u64_shr(opt->wire_jitter, roce_draw(&wire->random), 32);
	arrival = max(arrival, wire->last_arrival);
	if (opt->wire_rate) {
		/* A frame on the wire must not count against its socket, or TCP is held back. */
		skb_orphan(skb);
		arrival += div64_u64((skb->len + opt->overhead) * NSEC_PER_SEC, opt->wire_rate);
	}
	if (wire->frames.first) {
		fabric_cb(wire->frames.last)->next_arrival = arrival;
		fabric_cb(wire->frames.last)->next_head = skb->data;
	}
	fabric_fifo_push(&wire->frames, skb);
	wire->last_arrival = arrival;
	if (!wire->in_flight++)
		expect(wire, skb->data, skb, arrival);
}

/* Through the device's own driver: a bus's IFB, or a frame that must be segmented first */
static void transmit(struct sk_buff *skb, struct net_device *dev)
{
	struct netdev_queue *queue = netdev_get_tx_queue(dev, 0);
	struct sk_buff *next;
	bool again = false;

	skb_list_walk_safe(validate_xmit_skb_list(skb, dev, &again), skb, next) {
		skb_mark_not_on_list(skb);
		if (!dev_xmit_complete(netdev_start_xmit(skb, dev, queue, false)))
			kfree_skb(skb);
	}
}

/* What veth does, less the detour through the receive backlog */
static void hand_over(struct sk_buff *skb, struct net_device *far_end)
{
	skb_set_delivery_time(skb, 0, 0);
	if (!far_end || skb->len > far_end->mtu + ETH_HLEN) {
		transmit(skb, skb->dev);
	} else if (!__dev_forward_skb(far_end, skb)) {
		/* Open vSwitch remembers one mask for each hash, but each hop needs its own. */
		skb->hash += GOLDEN_RATIO_32;
		netif_receive_skb(skb);
	}
}

void fabric_wire_deliver(struct fabric_event *event, u64 now)
{
	struct fabric_wire *wire = container_of(event, struct fabric_wire, event);
	struct sk_buff *skb = fabric_fifo_pop(&wire->frames);
	struct net_device *far_end = wire->far_end;

	wire->in_flight--;
	wire->delivered++;
	if (wire->frames.first)
		expect(wire, fabric_cb(skb)->next_head, skb, fabric_cb(skb)->next_arrival);

	/* The next switch queues the frame under the same lock. RCU keeps its device alive. */
	rcu_read_lock();
	spin_unlock(&fabric_lock);
	hand_over(skb, far_end);
	spin_lock(&fabric_lock);
	rcu_read_unlock();
}

void fabric_wire_release(struct fabric_wire *wire)
{
	fabric_event_release(&wire->event);
	kfree_skb_list(wire->frames.first);
	wire->frames.first = NULL;
}
