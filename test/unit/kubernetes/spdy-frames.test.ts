import { constants, inflateSync } from 'node:zlib';
import {
  dataHeader,
  SpdyFrameReader,
  PING,
  pingFrame,
  synStream,
} from '../../../src/legs/kubernetes/spdy-frames.ts';

test('frames are read alike however the stream is cut', () => {
  const bytes = Buffer.concat([
    ...[pingFrame(7), dataHeader(1, 2), Buffer.from('no'), dataHeader(1, 0, true)],
    ...[dataHeader(3, 3), Buffer.from('hel'), dataHeader(3, 2, true), Buffer.from('lo')],
  ]);

  for (let size = 1; size <= bytes.length; size++) {
    const [reader, frames] = [new SpdyFrameReader(), []];
    for (let at = 0; at < bytes.length; at += size)
      frames.push(...reader.read(bytes.subarray(at, at + size)));

    expect(frames.filter(({ id }) => id !== 3)).toEqual([
      { type: PING, id: 7, isLast: false, payload: Buffer.from([0, 0, 0, 7]) },
      { type: undefined, id: 1, isLast: false, payload: Buffer.from('no') },
      { type: undefined, id: 1, isLast: true, payload: Buffer.alloc(0) },
    ]);
    const bulk = frames
      .filter(({ id }) => id === 3)
      .map(({ payload, isLast }) => payload + (isLast ? '.' : ''));
    expect(bulk.join('')).toBe('hello.');
  }
});

test('the header blocks of a connection are one zlib stream', () => {
  const blocks = [synStream(1, { a: 'b' }), synStream(3, { c: 'de' })].map((frame) => frame.subarray(18));

  expect(inflateSync(Buffer.concat(blocks), { finishFlush: constants.Z_SYNC_FLUSH }).toString()).toBe(
    '\0\0\0\x01\0\0\0\x01a\0\0\0\x01b\0\0\0\x01\0\0\0\x01c\0\0\0\x02de',
  );
});
