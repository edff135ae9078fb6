/* SPDX-License-Identifier: GPL-2.0-only */
/* The headers that a port looks at. */
#ifndef FABRIC_HEADERS_H
#define FABRIC_HEADERS_H

#include <linux/ip.h>
#include <linux/udp.h>

#include "uet/frames.h"

/* An IPv4 header without options, and the start of what follows it */
struct headers {
	struct iphdr ip;
	union {
		u32 ports;
		struct udphdr udp;
	};
	u32 opcode; /* its first byte is RoCE's, or begins with Ultra Ethernet's type */
	u32 roce_queue_pair;
	u32 uet_contexts;
};

static inline const struct headers *headers_of(const struct sk_buff *skb, struct headers *copy)
{
	int offset = skb_network_offset(skb);
	bool is_ip = skb->protocol == htons(ETH_P_IP) && offset >= 0;

	if (is_ip && offset + sizeof(*copy) <= skb_headlen(skb))
		return (const struct headers *)skb_network_header(skb);
	memset(copy, 0, sizeof(*copy));
	if (is_ip && offset < skb->len)
		skb_copy_bits(skb, offset, copy, min_t(int, sizeof(*copy), skb->len - offset));
	return copy;
}

static inline bool is_roce(const struct headers *h)
{
	return h->ip.protocol == IPPROTO_UDP && h->udp.dest == htons(ROCE_UDP_PORT);
}

static inline bool is_uet(const struct headers *h)
{
	return h->ip.protocol == IPPROTO_UDP && h->udp.dest == htons(UET_UDP_PORT);
}

/* Whether it is a write of RoCE or of Ultra Ethernet */
static inline bool is_write(const struct headers *h)
{
	u8 opcode = ntohl((__force __be32)h->opcode) >> 24;

	return is_uet(h) ? opcode >> 3 == UET_TYPE_REQUEST : is_roce(h) && roce_is_data(opcode);
}

#endif
