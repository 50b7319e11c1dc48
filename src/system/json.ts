import { LIMITS } from '../model/limits.ts';

const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\[]{}');

/** For large JSON from outside. A bracket costs `JSON.parse` some 60 bytes, so too many throw a RangeError first. */
export function parseJson(bytes: Uint8Array): unknown {
  let [depth, collections, isInString] = [0, 0, false];
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) at += Number(byte === BACKSLASH);
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) depth--;
    else if (byte === OPEN_LIST || byte === OPEN_OBJECT) {
      if (++depth > LIMITS.jsonDepth) throw new RangeError(`it nests deeper than ${LIMITS.jsonDepth} levels`);
      if (++collections > LIMITS.jsonCollections) {
        throw new RangeError(`it is over the limit of ${LIMITS.jsonCollections} lists and objects`);
      }
    }
  }
  return JSON.parse(new TextDecoder().decode(bytes));
}
