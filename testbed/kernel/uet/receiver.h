/* SPDX-License-Identifier: GPL-2.0-only */
/* The receiving end of reliable unordered delivery. */
#ifndef UET_RECEIVER_H
#define UET_RECEIVER_H

#include "roce/receiver.h"
#include "uet/frames.h"

/* Takes a request, or what trimming left of one. Returns true if @reply is to be sent. */
bool uet_receiver_on_data(struct roce_receiver *receiver, const struct roce_arrival *arrival,
			  struct roce_packet *reply);

#endif
