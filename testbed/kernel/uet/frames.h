/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Ultra Ethernet's frames: filling in the templates that scapy built, reading them, and trimming.
 *
 * This folder is that transport as htsim has it, on top of the sender and the receiver of roce/.
 * A request is a `struct roce_packet` with a write's opcode. An ACK or a NACK has the PSN of the
 * packet that drew it, and a NACK's `extension` is its code.
 */
#ifndef UET_FRAMES_H
#define UET_FRAMES_H

#include "roce/frames.h"

#define UET_UDP_PORT	  4793
#define UET_HEADER_BYTES  98	/* of a request, which is also all that trimming leaves */
#define UET_PARSED_BYTES  60	/* from the IP header to the end of an ACK */
#define UET_MOST_AHEAD	  32767 /* an ACK names packets by offsets of 16 bits */
#define UET_MAP_BITS	  64
#define UET_LAST_HOP_DSCP 21

#define UET_NACK 0x12 /* an opcode beside ROCE_ACKNOWLEDGE */
enum uet_nack_code { UET_TRIMMED = 1, UET_TRIMMED_ON_LAST_HOP };

/* Flags, beside ROCE_ACK_REQUEST. Feedback repeats them from its packet. */
#define UET_RESENT 0x10
#define UET_MARKED 0x20

enum uet_type { UET_TYPE_REQUEST = 2, UET_TYPE_ACK = 8, UET_TYPE_NACK = 10 };

/* A request, an ACK and a NACK, without payload */
struct uet_framer {
	u8 templates[3][UET_HEADER_BYTES];
};

u32 uet_head_bytes(u8 opcode);
/* Writes a frame's headers. Its payload, which is zeros, follows them. */
void uet_frame(const struct uet_framer *framer, const struct roce_address *address,
	       const struct roce_packet *packet, u8 *head);
/* Reads the start of an IPv4 packet. Returns false if it is no packet of ours. */
bool uet_parse(const u8 ip[UET_PARSED_BYTES], struct roce_arrival *arrival);
/* Makes a request's IP header say that it has no payload. UDP's length keeps what it had. */
void uet_trim(u8 *ip, bool on_last_hop);

#endif
