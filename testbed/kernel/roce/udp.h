/* SPDX-License-Identifier: GPL-2.0-only */
/* The Ethernet, IPv4 and UDP headers, which RoCE's frames and Ultra Ethernet's share. */
#ifndef ROCE_UDP_H
#define ROCE_UDP_H

#include "frames.h"

#define UDP_PROTOCOL 17
#define ECN_CE	     3

/* Offsets from the IP header, which follows Ethernet's */
enum {
	ETHERNET_BYTES = 14,
	TOS_AT = 1,
	IP_LENGTH_AT = 2,
	TTL_AT = 8,
	PROTOCOL_AT = 9,
	IP_CHECKSUM_AT = 10,
	ADDRESSES_AT = 12,
	UDP_AT = 20,
	UDP_PORT_AT = 22,
	UDP_LENGTH_AT = 24,
	UDP_CHECKSUM_AT = 26,
	UDP_PAYLOAD_AT = 28,
};

static inline u32 get16(const u8 *at)
{
	return at[0] << 8 | at[1];
}

static inline u32 get32(const u8 *at)
{
	return get16(at) << 16 | get16(at + 2);
}

static inline void put16(u8 *at, u32 value)
{
	at[0] = value >> 8;
	at[1] = value;
}

static inline void put32(u8 *at, u32 value)
{
	put16(at, value >> 16);
	put16(at + 2, value);
}

static inline void put_ip_length(u8 *ip, u32 length)
{
	u32 sum = 0, at;

	put16(ip + IP_LENGTH_AT, length);
	put16(ip + IP_CHECKSUM_AT, 0);
	for (at = 0; at < UDP_AT; at += 2)
		sum += get16(ip + at);
	sum = (sum & 0xffff) + (sum >> 16);
	put16(ip + IP_CHECKSUM_AT, ~(sum + (sum >> 16)));
}

/* Fills in the addresses and lengths of a frame whose template is at @head. */
static inline void put_udp(u8 *head, const struct roce_address *address, u32 ip_length)
{
	u8 *ip = head + ETHERNET_BYTES;

	memcpy(head, address->macs, sizeof(address->macs));
	ip[TOS_AT] = address->tos;
	memcpy(ip + ADDRESSES_AT, address->ips, sizeof(address->ips));
	put_ip_length(ip, ip_length);
	put16(ip + UDP_AT, address->source_port);
	put16(ip + UDP_LENGTH_AT, ip_length - UDP_AT);
}

static inline bool is_udp_to(const u8 *ip, u16 port)
{
	return ip[0] == 0x45 && ip[PROTOCOL_AT] == UDP_PROTOCOL && get16(ip + UDP_PORT_AT) == port;
}

#endif
