// A quarter of Node is ICU's data, and Terraform hashes the executable at every command. The provider speaks English
// and reads only UTF-8 and UTF-16, so it keeps about what Node's own `small-icu` builds do.
// The format: https://unicode-org.github.io/icu/userguide/icu_data/
import type { Range } from './elf.ts';

/** The header's magic number, the description of a little-endian package, and its format. */
const SIGNATURE = Buffer.concat([Buffer.from('da271400000000000200', 'hex'), Buffer.from('CmnD')]);
const ENTRY_BYTES = 8;

const UNUSED = [
  // Other languages. ICU falls back on `root` for them.
  /\/(?!en[_.]|res_index)[a-z]{2,3}(_\w*)?\.res$/,
  // Legacy character sets, dictionaries for breaking text into words, and transliteration.
  /\.cnv$|\.dict$|\/translit\//,
];

/** Moves what is used of ICU's data together, in place. Returns the part of `node` that this leaves empty. */
export function dropOtherLanguages(node: Buffer): Range {
  const signature = node.indexOf(SIGNATURE);
  if (signature < 0 || node.includes(SIGNATURE, signature + 1))
    throw new Error("This Node does not hold one package of ICU's data, as Node's releases do.");
  // The header begins with its size. The table of contents follows, and each offset counts from there.
  const data = node.subarray(signature - 2 + node.readUInt16LE(signature - 2));
  const items = Array.from({ length: data.readUInt32LE(0) }, (_, index) => ({
    name: data.readUInt32LE(4 + index * ENTRY_BYTES),
    start: data.readUInt32LE(8 + index * ENTRY_BYTES),
  }));

  let [count, end] = [0, items[0]?.start ?? 0];
  for (const [index, { name, start }] of items.entries()) {
    const path = data.toString('latin1', name, data.indexOf(0, name));
    if (UNUSED.some((pattern) => pattern.test(path))) continue;
    // Only the next item tells where one ends.
    const next = items[index + 1];
    if (!next) throw new Error(`ICU's data ends with ${path}, whose size is not known.`);
    data.writeUInt32LE(name, 4 + count * ENTRY_BYTES);
    data.writeUInt32LE(end, 8 + count++ * ENTRY_BYTES);
    end += data.copy(data, end, start, next.start);
  }
  data.writeUInt32LE(count, 0);

  const [offset, last] = [data.byteOffset - node.byteOffset, items.at(-1)?.start ?? 0];
  data.fill(0, end, last);
  return { start: offset + end, end: offset + last };
}
