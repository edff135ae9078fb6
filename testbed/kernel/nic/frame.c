// SPDX-License-Identifier: GPL-2.0-only
/*
 * A frame as a socket buffer. Its headers are the buffer's own, its payload is the kernel's page of
 * zeros, and its ICRC lies in a page that many frames share. So no frame's payload is ever written.
 */
#include <linux/jhash.h>

#include "nic/nic.h"

#define HEADROOM 2 /* aligns the IP header */

static void add_zeros(struct sk_buff *skb, u32 zeros)
{
	get_page(ZERO_PAGE(0));
	skb_add_rx_frag(skb, 0, ZERO_PAGE(0), 0, zeros, 0);
	skb_shinfo(skb)->flags |= SKBFL_SHARED_FRAG;
}

static bool add_icrc(struct sk_buff *skb, const u8 *icrc)
{
	if (!nic->trailers || nic->trailers_used == PAGE_SIZE) {
		if (nic->trailers)
			put_page(nic->trailers);
		nic->trailers = alloc_page(GFP_ATOMIC | __GFP_NOWARN);
		nic->trailers_used = 0;
		if (!nic->trailers)
			return false;
	}
	memcpy(page_address(nic->trailers) + nic->trailers_used, icrc, ROCE_ICRC_BYTES);
	get_page(nic->trailers);
	skb_add_rx_frag(skb, 1, nic->trailers, nic->trailers_used, ROCE_ICRC_BYTES, 0);
	nic->trailers_used += ROCE_ICRC_BYTES;
	return true;
}

static bool fill_roce(struct sk_buff *skb, const struct roce_address *address,
		      const struct roce_packet *packet)
{
	u8 icrc[ROCE_ICRC_BYTES];

	roce_frame(&nic->framer, address, packet, skb_put(skb, roce_head_bytes(packet->opcode)),
		   icrc);
	if (!packet->payload_bytes) {
		skb_put_data(skb, icrc, sizeof(icrc));
		return true;
	}
	add_zeros(skb, roce_padded(packet->payload_bytes));
	return add_icrc(skb, icrc);
}

static void fill_uet(struct sk_buff *skb, const struct roce_address *address,
		     const struct roce_packet *packet)
{
	uet_frame(&nic->uet, address, packet, skb_put(skb, uet_head_bytes(packet->opcode)));
	if (packet->payload_bytes)
		add_zeros(skb, packet->payload_bytes);
}

/* Returns NULL if there is no memory. */
struct sk_buff *nic_frame(struct fabric_port *port, bool is_uet, const struct roce_address *address,
			  const struct roce_packet *packet)
{
	struct sk_buff *skb = alloc_skb(HEADROOM + UET_HEADER_BYTES, GFP_ATOMIC | __GFP_NOWARN);

	if (!skb)
		return NULL;
	skb_reserve(skb, HEADROOM);
	if (is_uet) {
		fill_uet(skb, address, packet);
	} else if (!fill_roce(skb, address, packet)) {
		kfree_skb(skb);
		return NULL;
	}
	skb->dev = qdisc_dev(port->sch);
	skb->protocol = htons(ETH_P_IP);
	skb_reset_mac_header(skb);
	skb_set_network_header(skb, ETH_HLEN);
	/*
	 * Open vSwitch remembers a mask for each hash, in a small cache. Equal paths need the same
	 * masks, so the source port is left out, or spraying would overflow it.
	 */
	skb_set_hash(
		skb,
		jhash2((const u32 *)address->ips, 2, address->queue_pair ^ address->tos << 24) ?: 1,
		PKT_HASH_TYPE_L4);
	qdisc_skb_cb(skb)->pkt_len = skb->len;
	return skb;
}
