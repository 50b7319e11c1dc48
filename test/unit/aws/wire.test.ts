import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { answerHandshake } from '../../../src/legs/aws-ssm/handshake.ts';
import { decode, encodeAcknowledgement, encodePart } from '../../../src/legs/aws-ssm/message.ts';
import { COMMAND, encodeFrame, SmuxFrameReader } from '../../../src/legs/aws-ssm/smux.ts';

const SEEDED = { seed: 1, numRuns: 300 };
const bytes = (maxLength) => fc.uint8Array({ maxLength, size: 'max' }).map((array) => Buffer.from(array));
const parts = fc.record(
  { sequence: fc.maxSafeNat(), id: fc.uuid(), payloadType: fc.nat(), payload: bytes(1024) },
  { noNullPrototype: true },
);

function fromAgent(part): Buffer {
  const encoded = encodePart(part);
  encoded.write('output_stream_data', 4);
  return encoded;
}

describe('a message', () => {
  test('has its fields where the agent looks for them', () => {
    const payload = Buffer.from('\n');
    const encoded = encodePart({
      sequence: 258,
      id: '00112233-4455-6677-8899-aabbccddeeff',
      payloadType: 1,
      payload,
    });

    expect(encoded.toString('latin1', 0, 40)).toBe(`\0\0\0\x74${'input_stream_data'.padEnd(32)}\0\0\0\x01`);
    expect(encoded.toString('hex', 48)).toBe(
      ['0000000000000102', '0'.repeat(16), '8899aabbccddeeff0011223344556677']
        .concat(createHash('sha256').update(payload).digest('hex'), '00000001', '00000001', '0a')
        .join(''),
    );
  });

  test('is read as it was written', () => {
    const property = fc.property(parts, (part) => {
      expect(decode(fromAgent(part))).toEqual({ type: 'part', part });
      expect(decode(encodeAcknowledgement(part))).toEqual({
        type: 'acknowledgement',
        sequence: part.sequence,
      });
    });
    fc.assert(property, SEEDED);
  });

  test('that is cut short, made longer or changed in its payload is never taken', () => {
    const property = fc.property(parts, fc.nat(), fc.integer({ min: 1, max: 255 }), (part, place, flip) => {
      const whole = fromAgent(part);
      const changed = Buffer.from(whole);
      changed[116 + (place % (whole.length - 116))] ^= flip;
      for (const broken of [
        whole.subarray(0, place % whole.length),
        Buffer.concat([whole, Buffer.of(flip)]),
        changed,
      ])
        expect(decode(broken).type).toBe('damaged');
    });
    fc.assert(property, SEEDED);
  });

  test('of any bytes is classed without an exception', () => {
    const types = fc.constantFrom('output_stream_data', 'acknowledge', 'channel_closed', 'pause_publication');
    const lengths = fc.oneof(fc.nat(200), fc.nat(2 ** 32 - 1));
    const property = fc.property(lengths, types, bytes(200), (headerLength, type, rest) => {
      const message = Buffer.concat([Buffer.alloc(4), Buffer.from(type.padEnd(32, '\0')), rest]);
      message.writeUInt32BE(headerLength);
      const expected = { channel_closed: 'closed', pause_publication: 'other' }[type] ?? 'damaged';
      expect(decode(message).type).toBe(expected);
    });
    fc.assert(property, SEEDED);
  });
});

describe('smux', () => {
  const frames = fc.array(
    fc.oneof(
      fc.record({ command: fc.constant(COMMAND.data), stream: fc.nat(2 ** 32 - 1), data: bytes(300) }),
      fc.record({
        command: fc.constantFrom(COMMAND.open, COMMAND.close, COMMAND.nothing),
        stream: fc.nat(9),
      }),
    ),
  );
  /** One event for each byte, so that how data is cut does not count. */
  const events = (list) =>
    list.flatMap(({ command, stream, data }) =>
      command === COMMAND.data ? [...data].map((byte) => `${stream}:${byte}`) : `${stream}!${command}`,
    );

  test('frames are the same wherever the messages cut them', () => {
    const property = fc.property(frames, fc.array(fc.nat(40), { size: 'large' }), (sent, cuts) => {
      let rest = Buffer.concat(sent.map(({ command, stream, data }) => encodeFrame(command, stream, data)));
      const reader = new SmuxFrameReader();
      const read = [...cuts, Infinity].flatMap((length) => {
        const piece = rest.subarray(0, length);
        rest = rest.subarray(piece.length);
        return reader.read(piece);
      });
      expect(events(read)).toEqual(events(sent));
    });
    fc.assert(property, SEEDED);
  });

  test.each(['0202000003000000', '0104000003000000', '0101010003000000'])(
    'the header %s is refused',
    (hex) => {
      expect(new SmuxFrameReader().read(Buffer.from(hex, 'hex'))).toBeUndefined();
    },
  );
});

test('a handshake of any JSON gets an objection, and an answer that fits in a message', () => {
  const anything = fc.jsonValue();
  const action = fc.record({
    ActionType: fc.oneof(fc.constant('SessionType'), anything),
    ActionParameters: fc.record({ SessionType: fc.constant('Port'), Properties: anything }),
  });
  const request = fc.record({
    AgentVersion: anything,
    RequestedClientActions: fc.oneof(fc.array(action), anything),
  });
  const property = fc.property(fc.oneof(request, anything), (value) => {
    const { objection, response } = answerHandshake(
      Buffer.from(JSON.stringify(value)),
      { host: 'db', port: 5432 },
      true,
    );
    expect(objection).toBeDefined();
    expect(response.length).toBeLessThanOrEqual(1024);
  });
  fc.assert(property, SEEDED);
});
