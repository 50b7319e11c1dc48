// A Node addon whose export is the descriptor of a new sock_diag socket, or -1. Node cannot open a netlink socket,
// but it can read and write one, so the protocol is in src/system/callers/socket-diag.ts.
#include <asm/fcntl.h>
#include <linux/netlink.h>

enum { AF_NETLINK = 16, SOCK_DGRAM = 2 };

// Declared here, so that the addon names no library and loads on glibc and on musl.
int socket(int family, int type, int protocol);
int napi_create_int32(void *env, int value, void **result);

void *napi_register_module_v1(void *env, void *exports) {
  napi_create_int32(env, socket(AF_NETLINK, SOCK_DGRAM | O_CLOEXEC | O_NONBLOCK, NETLINK_SOCK_DIAG), &exports);
  return exports;
}
