import { parseJson } from '../../../src/system/json.ts';

const parse = (text: string) => parseJson(Buffer.from(text));

test('JSON that nests too deeply or has too many lists is refused before it is parsed', () => {
  expect(() => parse('[{"a":'.repeat(1 << 20))).toThrow('nests deeper than 10000 levels');
  expect(() => parse(`[${'[],'.repeat(10_000_000)}0]`)).toThrow('over the limit of 10000000 lists');
});

test('brackets in strings do not count', () => {
  const value = ['\\', `"${'['.repeat(20_000)}`];

  expect(parse(JSON.stringify(value))).toEqual(value);
});
