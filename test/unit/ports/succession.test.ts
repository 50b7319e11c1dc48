import { decodePrivateData, encodePrivateData } from '../../../src/provider/resume/private-data.ts';
import {
  countAskingFor,
  creationsWithKey,
  predecessorsAt,
  successorAmong,
} from '../../../src/provider/saved-plan/succession.ts';

const PORT = 15_432;
const KEY = '00000000aaaaaaaa';
const planned = { blockId: 'promise', key: KEY, isNew: true, request: { listenPort: PORT } };
const successor = { succeedsId: 'old', planned };

test.each([
  ['no other block', [], true],
  ['an unknown block on another port', [{ unsettledPort: PORT + 1 }], true],
  ['an unknown block on that port', [{ unsettledPort: PORT }], false],
  ['a block whose port is unknown', [{ unsettledPort: 'any' }], false],
])("whether a saved plan shows who takes a replaced block's port, with %s", (_, others, isShown) => {
  const saved = [successor, ...others].map((change) => decodePrivateData(encodePrivateData(change)));
  expect(successorAmong(saved, 'old')).toBe(isShown ? saved[0] : undefined);
});

test('a successor with unknown settings is not its own rival', () => {
  const unknown = { succeedsId: 'old', unsettledPort: PORT };
  expect(successorAmong([unknown], 'old')).toBe(unknown);
  expect(successorAmong([unknown, { unsettledPort: PORT }], 'old')).toBeUndefined();
});

test("a block with the successor's key and no port of its own is not given the successor's", () => {
  expect(creationsWithKey([successor, { planned }], KEY)).toEqual([{ planned }]);
});

test('the resources that give a port up are those whose replacements configure it', () => {
  const elsewhere = { succeedsId: 'elsewhere', unsettledPort: PORT + 1 };
  const changes = [successor, { succeedsId: 'its twin', unsettledPort: PORT }, { planned }, elsewhere];
  expect(predecessorsAt(changes, PORT)).toEqual(['old', 'its twin']);
});

test.each([
  ['another port', { action: 'create', unsettledPort: PORT + 1 }, 1],
  ['no port', { action: 'create' }, 1],
  ['that port and no change', { action: 'none', planned }, 1],
  ['that port', { action: 'update', planned }, 2],
  ['that port and unknown settings', { action: 'create', unsettledPort: PORT }, 2],
  ['an unknown port', { action: 'create', unsettledPort: 'any' }, 2],
])('the blocks that may ask for the port of a replacement, beside one with %s', (_, other, count) => {
  expect(countAskingFor([{ ...successor, action: 'replace' }, other], PORT)).toBe(count);
});
