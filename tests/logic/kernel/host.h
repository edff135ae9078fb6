/* What the protocol library gets from its host, in user space. */
#ifndef TEST_HOST_H
#define TEST_HOST_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef int32_t s32;
typedef unsigned long long u64;
typedef long long s64;

/* The allocations that will still succeed, or -1 for all */
extern s64 allocations_left;

static inline void *host_alloc(size_t size)
{
	return allocations_left && allocations_left-- ? calloc(1, size) : NULL;
}

#define host_free(memory)     free(memory)
#define host_mul_div(a, b, c) (u64)((unsigned __int128)(a) * (b) / (c))
#define host_sqrt(value)      (u32) sqrtl(value)

#endif
