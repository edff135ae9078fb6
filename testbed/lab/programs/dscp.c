/*
 * Preloaded into a user's program, so that its IPv4 sockets send with the DSCP of its workload.
 * The guest's kernel has nothing that could mark one process's packets.
 */
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ECN_BITS 3

int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
	const char *dscp = getenv("FABRICLAB_DSCP");
	int tos;

	if (!dscp || level != IPPROTO_IP || name != IP_TOS || !value || !size)
		return syscall(SYS_setsockopt, fd, level, name, value, size);
	tos = size < sizeof(int) ? *(const char *)value : *(const int *)value;
	tos = atoi(dscp) << 2 | (tos & ECN_BITS);
	return syscall(SYS_setsockopt, fd, level, name, &tos, sizeof(tos));
}

int socket(int family, int type, int protocol)
{
	int fd = syscall(SYS_socket, family, type, protocol), zero = 0;

	if (fd >= 0 && family == AF_INET)
		setsockopt(fd, IPPROTO_IP, IP_TOS, &zero, sizeof(zero));
	return fd;
}
