import { isIPv4 } from 'node:net';

/** The 4 or 16 bytes of an address that has no zone. */
export function ipBytes(address: string): Buffer {
  if (isIPv4(address)) return Buffer.from(address.split('.').map(Number));
  // URL writes every address in hexadecimal groups, with at most one gap.
  const [left = '', right = ''] = new URL(`http://[${address}]`).hostname
    .slice(1, -1)
    .split('::')
    .map((half) => half.replace(/([^:]+):?/g, (_, group: string) => group.padStart(4, '0')));
  return Buffer.from(left + right.padStart(32 - left.length, '0'), 'hex');
}
