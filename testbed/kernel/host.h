/* SPDX-License-Identifier: GPL-2.0-only */
/* All that roce/, uet/ and agenda/ get from the kernel. Their tests have their own. */
#ifndef FABRIC_HOST_H
#define FABRIC_HOST_H

#include <linux/math.h>
#include <linux/math64.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/types.h>

#define host_alloc(size)      kzalloc(size, GFP_ATOMIC | __GFP_NOWARN)
#define host_free(memory)     kfree(memory)
#define host_mul_div(a, b, c) mul_u64_u64_div_u64(a, b, c)
#define host_sqrt(value)      int_sqrt64(value)

#endif
