/* SPDX-License-Identifier: GPL-2.0-only */
/* The headers that a port looks at. */
#ifndef FABRIC_HEADERS_H
#define FABRIC_HEADERS_H

#include <linux/ip.h>
#include <linux/udp.h>

#include "roce/frames.h"

/* An IPv4 header without options, and the start of what follows it */
struct headers {
	struct iphdr ip;
	union {
		u32 ports;
		struct udphdr udp;
	};
	u32 roce_opcode;
	u32 roce_queue_pair;
};

static inline const struct headers *headers_of(const struct sk_buff *skb, struct headers *copy)
{
	int offset = skb_network_offset(skb);

	memset(copy, 0, sizeof(*copy));
	if (skb->protocol == htons(ETH_P_IP) && offset >= 0 && offset < skb->len)
		skb_copy_bits(skb, offset, copy, min_t(int, sizeof(*copy), skb->len - offset));
	return copy;
}

static inline bool is_roce(const struct headers *h)
{
	return h->ip.protocol == IPPROTO_UDP && h->udp.dest == htons(ROCE_UDP_PORT);
}

static inline bool fabric_is_roce_data(const struct sk_buff *skb)
{
	struct headers copy;
	const struct headers *h = headers_of(skb, &copy);

	return is_roce(h) && roce_is_data(ntohl((__force __be32)h->roce_opcode) >> 24);
}

#endif
