// SPDX-License-Identifier: GPL-2.0-only
/*
 * Trimming: a packet for which there is no room goes on as its header, so that the receiver can ask
 * for it at once. Only Ultra Ethernet's receivers understand that, so only its packets are trimmed.
 */
#include "fabric.h"
#include "headers.h"

/* Whether it is an ACK, a NACK, or a packet that has been trimmed */
bool fabric_is_header(const struct sk_buff *skb)
{
	struct headers copy;

	return skb->len <= UET_HEADER_BYTES && is_uet(headers_of(skb, &copy));
}

/* Returns false if the packet cannot be trimmed. */
bool fabric_trim(struct fabric_port *port, struct sk_buff *skb)
{
	struct headers copy;
	const struct headers *h = headers_of(skb, &copy);

	if (!is_uet(h) || !is_write(h) || skb_ensure_writable(skb, UET_HEADER_BYTES) ||
	    pskb_trim(skb, UET_HEADER_BYTES))
		return false;
	uet_trim(skb_network_header(skb), port->peer && port->peer->opt.flags & FABRIC_PORT_HOST);
	qdisc_skb_cb(skb)->pkt_len = skb->len;
	return true;
}
