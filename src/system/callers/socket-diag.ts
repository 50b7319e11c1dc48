// Asks Linux for one TCP socket by its two ends. See sock_diag(7) for the messages.
import { mkdtempSync, readSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { ipBytes } from '../../model/ip-bytes.ts';
import { orElse } from '../proc.ts';
import type { Ends } from './caller.ts';
import { DIAG_SOCKET_ADDONS } from './diag-socket-addon.ts';
import type { SocketRow } from './socket-table.ts';

const SOCK_DIAG_BY_FAMILY = 20;
const NLM_F_REQUEST = 1;
const [AF_INET, AF_INET6, IPPROTO_TCP] = [2, 10, 6];
/** Offsets in a netlink header and the `inet_diag_req_v2` after it. */
const REQUEST = { type: 4, flags: 6, family: 16, protocol: 17, ports: 24, hosts: 28, cookie: 64, size: 72 };
/** The same for an `inet_diag_msg`. */
const REPLY = { type: 4, ports: 20, uid: 80, inode: 84, size: 1024 };

/** Undefined if the kernel has no such socket, or does not say. */
export type SocketLookup = (ends: Ends) => SocketRow | undefined;

function loadAddon(parent: string): number {
  const folder = mkdtempSync(join(parent, 'addon-'));
  try {
    const [file, module] = [join(folder, 'diag-socket.node'), { exports: -1 }];
    writeFileSync(file, DIAG_SOCKET_ADDONS[process.arch] ?? '', 'base64');
    process.dlopen(module, file);
    return module.exports;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Both processors that have the addon are little-endian. Ports and addresses are in network order. */
function requestFor({ client, server }: Ends): Buffer {
  const request = Buffer.alloc(REQUEST.size).fill(0xff, REQUEST.cookie);
  const source = ipBytes(client.host);
  request.writeUInt32LE(REQUEST.size);
  request.writeUInt16LE(SOCK_DIAG_BY_FAMILY, REQUEST.type);
  request.writeUInt16LE(NLM_F_REQUEST, REQUEST.flags);
  request.writeUInt8(source.length === 4 ? AF_INET : AF_INET6, REQUEST.family);
  request.writeUInt8(IPPROTO_TCP, REQUEST.protocol);
  request.writeUInt16BE(client.port, REQUEST.ports);
  request.writeUInt16BE(server.port, REQUEST.ports + 2);
  source.copy(request, REQUEST.hosts);
  (server.host === client.host ? source : ipBytes(server.host)).copy(request, REQUEST.hosts + 16);
  return request;
}

/**
 * The lookup finds nothing where `folder` is full or mounted noexec, or where the kernel has no sock_diag, as in gVisor.
 * `folder` must be private, since the addon is loaded from it.
 */
export function openSocketLookup(folder: string): SocketLookup {
  const descriptor = orElse(-1, () => loadAddon(folder));
  const reply = Buffer.alloc(REPLY.size);
  return (ends) =>
    orElse(undefined, () => {
      // The kernel answers within the write, with exactly one message.
      const request = requestFor(ends);
      writeSync(descriptor, request);
      readSync(descriptor, reply);
      if (reply.readUInt16LE(REPLY.type) !== SOCK_DIAG_BY_FAMILY) return undefined;
      // Where the client's socket is gone, the kernel gives one that listens on its port.
      if (reply.readUInt32BE(REPLY.ports) !== request.readUInt32BE(REQUEST.ports)) return undefined;
      return { uid: reply.readUInt32LE(REPLY.uid), inode: String(reply.readUInt32LE(REPLY.inode)) };
    });
}
