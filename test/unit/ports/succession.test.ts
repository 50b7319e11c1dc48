import { decodePrivateData, encodePrivateData } from '../../../src/provider/resume/private-data.ts';
import {
  creationsWithKey,
  predecessorAmong,
  successorAmong,
} from '../../../src/provider/resume/succession.ts';
import { Machine } from './machine.ts';

const PORT = 15_432;
const KEY = '00000000aaaaaaaa';
const planned = { blockId: 'promise', key: KEY, isNew: true, request: { listenPort: PORT } };
const successor = { succeedsId: 'old', planned };

/** Where the port leads once a block with the successor's key and a way to production has asked for it. */
function reachedInApplyOf(changes) {
  const machine = new Machine();
  const open = (blockId, form, origin, key, site) => {
    const lease = { owner: { pid: 10, startedAt: '1' }, blockId, form, origin, key, portWasChosen: false };
    const way = site && { name: site, site, exact: site, outline: site, hostKey: site };
    machine.open({ lease, way, target: 'db', port: PORT, planFollows: true, logsIn: true }, () => false);
  };
  const saved = changes.map((change) => decodePrivateData(encodePrivateData(change)));
  open('promise', 'planned', 'state', KEY, null);
  open('old', 'resource', successorAmong(saved, 'old') ? 'replaced' : 'state', 'old key', 'staging');
  open('newcomer', 'planned', 'configuration', KEY, 'production');
  return machine.reachedAt(PORT);
}

test.each([
  ['no other block', [], ['production/db']],
  ['an unknown block on another port', [{ unsettledPort: PORT + 1 }], ['production/db']],
  ['an unknown block on that port', [{ unsettledPort: PORT }], []],
  ['a block whose port is unknown', [{ unsettledPort: 'any' }], []],
])("a replaced block's port in a saved plan with %s", (_, others, reached) => {
  expect(reachedInApplyOf([successor, ...others])).toEqual(reached);
});

test('a successor with unknown settings is not its own rival', () => {
  const unknown = { succeedsId: 'old', unsettledPort: PORT };
  expect(successorAmong([unknown], 'old')).toBe(unknown);
  expect(successorAmong([unknown, { unsettledPort: PORT }], 'old')).toBeUndefined();
});

test("a block with the successor's key and no port of its own is not given the successor's", () => {
  expect(creationsWithKey([successor, { planned }], KEY)).toEqual([{ planned }]);
});

test('a new tunnel takes over before the deletion only from the one resource that it must be replacing', () => {
  const onAnotherPort = { ...planned, request: { listenPort: PORT + 1 } };
  expect(predecessorAmong([successor, { planned: onAnotherPort }], planned)).toBe('old');

  expect(predecessorAmong([successor], onAnotherPort)).toBeUndefined();
  expect(predecessorAmong([successor], { ...planned, key: 'another' })).toBeUndefined();
  expect(predecessorAmong([successor, { succeedsId: 'its twin', planned }], planned)).toBeUndefined();
  expect(predecessorAmong([successor, { unsettledPort: PORT }], planned)).toBeUndefined();
});
