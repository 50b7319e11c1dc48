// The binary message of a session's data channel. docs/ssm-protocol.md has its layout.
import { createHash, randomUUID } from 'node:crypto';
import { objectIn } from '../cloud/json.ts';

export const PAYLOAD = {
  data: 1,
  handshakeRequest: 5,
  handshakeResponse: 6,
  handshakeComplete: 7,
  flag: 10,
} as const;
export const FLAG = { terminate: 2, dialFailed: 3 } as const;
/** What the agent and AWS's own client send at most. Nobody knows whether AWS takes more. */
export const PAYLOAD_BYTES = 1024;

const AT = {
  type: 4,
  version: 36,
  created: 40,
  sequence: 48,
  flags: 56,
  id: 64,
  digest: 80,
  payloadType: 112,
};
const HEADER_BYTES = 116;
const LENGTH_BYTES = 4;
const ACKNOWLEDGEMENT_FLAGS = 3n;

/** One message of the ordered stream in either direction. */
export interface Part {
  readonly sequence: number;
  /** A UUID. */
  readonly id: string;
  readonly payloadType: number;
  readonly payload: Buffer;
}

export type SsmMessage =
  | { readonly type: 'part'; readonly part: Part }
  | { readonly type: 'acknowledgement'; readonly sequence: number }
  | { readonly type: 'closed'; readonly reason: string }
  | { readonly type: 'other' }
  | { readonly type: 'damaged'; readonly fault: string };

function digestOf(payload: Buffer): Buffer {
  return createHash('sha256').update(payload).digest();
}

function encode(type: string, { sequence, id, payloadType, payload }: Part, flags = 0n): Buffer {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES + LENGTH_BYTES + payload.length);
  const hex = id.replaceAll('-', '');
  bytes.writeUInt32BE(HEADER_BYTES);
  bytes.write(type.padEnd(AT.version - AT.type), AT.type, 'latin1');
  bytes.writeUInt32BE(1, AT.version);
  bytes.writeBigUInt64BE(BigInt(Date.now()), AT.created);
  bytes.writeBigUInt64BE(BigInt(sequence), AT.sequence);
  bytes.writeBigUInt64BE(flags, AT.flags);
  bytes.write(hex.slice(16) + hex.slice(0, 16), AT.id, 'hex');
  digestOf(payload).copy(bytes, AT.digest);
  bytes.writeUInt32BE(payloadType, AT.payloadType);
  bytes.writeUInt32BE(payload.length, HEADER_BYTES);
  payload.copy(bytes, HEADER_BYTES + LENGTH_BYTES);
  return bytes;
}

export function encodePart(part: Part): Buffer {
  return encode('input_stream_data', part);
}

export function encodeAcknowledgement({ id, sequence }: Part): Buffer {
  const payload = Buffer.from(
    JSON.stringify({
      AcknowledgedMessageType: 'output_stream_data',
      AcknowledgedMessageId: id,
      AcknowledgedMessageSequenceNumber: sequence,
      IsSequentialMessage: true,
    }),
  );
  return encode(
    'acknowledge',
    { sequence: 0, id: randomUUID(), payloadType: 0, payload },
    ACKNOWLEDGEMENT_FLAGS,
  );
}

/** Never throws. */
export function decode(bytes: Buffer): SsmMessage {
  const damaged = (fault: string): SsmMessage => ({ type: 'damaged', fault });
  if (bytes.length < AT.version) return damaged('is too short');
  const type = bytes.toString('latin1', AT.type, AT.version).replaceAll('\0', ' ').trim();
  // The messages about publication have wrong lengths and digests, and say nothing that resending does not cover.
  if (!['output_stream_data', 'acknowledge', 'channel_closed'].includes(type)) return { type: 'other' };

  const headerBytes = bytes.readUInt32BE();
  const payload = bytes.subarray(headerBytes + LENGTH_BYTES);
  if (type === 'channel_closed') {
    const { Output: reason } = objectIn(payload);
    return { type: 'closed', reason: typeof reason === 'string' ? reason : '' };
  }
  if (headerBytes < HEADER_BYTES || bytes.length < headerBytes + LENGTH_BYTES)
    return damaged('has a bad header');
  if (bytes.readUInt32BE(headerBytes) !== payload.length) return damaged('has a wrong length');
  if (!digestOf(payload).equals(bytes.subarray(AT.digest, AT.payloadType)))
    return damaged('has a wrong digest');

  const sequence =
    type === 'acknowledge'
      ? objectIn(payload).AcknowledgedMessageSequenceNumber
      : Number(bytes.readBigUInt64BE(AT.sequence));
  if (typeof sequence !== 'number' || !Number.isSafeInteger(sequence)) return damaged('has a bad number');
  if (type === 'acknowledge') return { type: 'acknowledgement', sequence };

  const hex = bytes.toString('hex', AT.id + 8, AT.digest) + bytes.toString('hex', AT.id, AT.id + 8);
  const id = hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  // A copy, since a slice would keep the whole of the socket's buffer alive.
  const part = {
    sequence,
    id,
    payloadType: bytes.readUInt32BE(AT.payloadType),
    payload: Buffer.from(payload),
  };
  return { type: 'part', part };
}
