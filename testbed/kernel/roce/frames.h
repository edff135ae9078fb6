/* SPDX-License-Identifier: GPL-2.0-only */
/* RoCEv2 frames: filling in the templates that scapy built, and reading what a NIC needs. */
#ifndef ROCE_FRAMES_H
#define ROCE_FRAMES_H

#include "host.h"

#define ROCE_UDP_PORT	     4791
#define ROCE_PSN_MASK	     0xffffff
#define ROCE_HALF_OF_PSNS    (1 << 23)
#define ROCE_LARGEST_PAYLOAD 4096

#define ROCE_ICRC_BYTES	      4
#define ROCE_RETH_BYTES	      16
#define ROCE_HEADER_BYTES     58 /* of a data frame without RETH, ICRC included */
#define ROCE_FRAMING_BYTES    24 /* Ethernet's preamble, checksum and gap */
#define ROCE_LONGEST_TEMPLATE (ROCE_HEADER_BYTES + ROCE_RETH_BYTES)
#define ROCE_PARSED_BYTES     44 /* from the IP header to the end of an AETH */

enum roce_opcode {
	ROCE_WRITE_FIRST = 0x06,
	ROCE_WRITE_MIDDLE = 0x07,
	ROCE_WRITE_LAST = 0x08,
	ROCE_WRITE_ONLY = 0x0a,
	ROCE_ACKNOWLEDGE = 0x11,
	ROCE_CNP = 0x81,
};

#define ROCE_OPCODES	  6
#define ROCE_ACK_SYNDROME 0x1f
#define ROCE_NAK_SYNDROME 0x60

/* The byte before the PSN. Only selective repeat uses its reserved bits. */
#define ROCE_ACK_REQUEST   0x80
#define ROCE_RESERVED_BITS 7
#define ROCE_ATTEMPT_MASK  0x07

/* What all frames on one path of a queue pair share */
struct roce_address {
	u8 macs[12]; /* the destination's, then the source's */
	u8 ips[8];   /* the source's, then the destination's */
	u16 source_port;
	u16 tos;
	u32 queue_pair;
};

/* What an ACK of Ultra Ethernet says, beside the PSN of the packet that drew it */
struct uet_receipt {
	u64 map; /* the packets that have come, from the PSN `map_base` on */
	u32 map_base;
	u32 cumulative; /* the last PSN before the first gap */
	u32 received;	/* bytes in all, in units of 256 */
	u32 early;	/* packets beyond that gap */
};

/* What differs from frame to frame. uet/frames.h says how Ultra Ethernet uses it. */
struct roce_packet {
	u32 psn; /* in a CNP, how many CNPs before it a shrunk run has left out */
	/* A first packet has its write's size, an ACK its AETH, and a CNP the others' spacing. */
	u32 extension;
	u32 payload_bytes;
	u8 opcode;
	u8 flags;
	struct uet_receipt receipt;
};

struct roce_arrival {
	struct roce_packet packet;
	u32 queue_pair;
	bool marked;
	bool trimmed;
	bool on_last_hop; /* it was trimmed there */
	u8 mark_weight;	  /* a shrunk packet's mark stands for 2^(weight/6) marks */
};

struct roce_framer {
	u8 templates[ROCE_OPCODES][ROCE_LONGEST_TEMPLATE];
	u32 crc_of_byte[4][256];		       /* by how many bytes follow it in its word */
	u32 after_zeros[ROCE_LARGEST_PAYLOAD / 4 + 1]; /* what n words of zeros multiply a CRC by */
};

static inline bool roce_is_data(u8 opcode)
{
	return opcode <= ROCE_WRITE_ONLY;
}

static inline u32 roce_padded(u32 payload_bytes)
{
	return (payload_bytes + 3) & ~3U;
}

/* @templates has a frame without payload for each opcode, in the order of their values. */
void roce_framer_init(struct roce_framer *framer,
		      const u8 templates[ROCE_OPCODES][ROCE_LONGEST_TEMPLATE]);
u32 roce_head_bytes(u8 opcode);
/* Writes a frame's headers and its ICRC. Between them goes the padded payload, which is zeros. */
void roce_frame(const struct roce_framer *framer, const struct roce_address *address,
		const struct roce_packet *packet, u8 *head, u8 icrc[ROCE_ICRC_BYTES]);
/* Reads the start of an IPv4 packet. Returns false if it is no RoCE packet that we know. */
bool roce_parse(const u8 ip[ROCE_PARSED_BYTES], struct roce_arrival *arrival);

#endif
