import { choosePort } from '../../../src/model/ports/choose.ts';
import { judge } from '../../../src/model/ports/judge.ts';
import { LEASE_STATES, nextState } from '../../../src/model/ports/lease-state.ts';
import { LOCAL_RULES } from '../../../src/model/ports/local-rules.ts';
import { REMOTE_RULES } from '../../../src/model/ports/remote-rules.ts';
import {
  api,
  chosen,
  configured,
  data,
  held,
  KEY,
  leaving,
  otherRoute,
  otherRun,
  planned,
  PORT,
  recorded,
  reserved,
  saved,
} from './leases.ts';
import { listenAddressOf } from './machine.ts';

const remote = { listenAddress: listenAddressOf(PORT, 'bastion:22') };
const keepsPort = { portSource: 'recorded', mayMove: true };
const digest = { settingsDigest: 'digest' };
const laterPlugin = { plugin: { pid: 12, startedAt: Infinity } };
const open = { form: 'open' };

// Each case: what is there, the claim, and the rule that decides with its outcome.
// prettier-ignore
const CASES = [
  ['a state after its configuration', [configured('a', api)], recorded('a'), 'block-has-fresher-lease keep'],
  ['a reservation where the block has a route', [recorded('a')], recorded('a', reserved), 'block-has-fresher-lease keep'],
  ['a configuration after its own state', [recorded('a')], configured('a', api, otherRoute), 'same-block replace'],
  ['a state after its sidecar was killed', [configured('a', { health: 'gone' })], recorded('a', otherRoute), 'same-block replace'],
  ['a data source that is reopened after a kill', [configured('d', data, { health: 'gone' })], configured('d', data, otherRoute, { reopens: 'one' }), 'undefined undefined'],
  ["a data source's route after its reservation", [saved('d', data, reserved)], saved('d', data), 'same-block replace'],
  ['data sources of two aliases with one id', [configured('d', data)], configured('d', data, otherRoute), 'two-blocks refuse'],
  ['a second set of secrets', [saved('a')], saved('a', otherRoute, { suppliesSecrets: true }), 'aliases-offer-different-secrets refuse'],
  ['an equal block', [configured('a')], configured('b'), 'same-tunnel share'],
  ['a block with other credentials', [configured('a')], configured('b', otherRoute), 'two-blocks refuse'],
  ['another address to listen on', [configured('a')], configured('b', { listenAddress: { host: '0.0.0.0', port: PORT } }), 'two-blocks refuse'],

  ['another run', [configured('a')], configured('b', otherRun, otherRoute, api), 'each-run-has-its-own-tunnel share'],
  ['a PID that was reused', [recorded('a')], configured('a', { owner: { pid: 10, startedAt: '2' } }, api), 'each-run-has-its-own-tunnel share'],
  ['another run where callers are not found', [configured('a')], configured('b', otherRun, otherRoute, { findsCallers: false }), 'another-run wait'],
  ['the same tunnel there', [configured('a')], configured('b', otherRun, { findsCallers: false }), 'same-tunnel share'],
  ['a second `jumphost open`', [configured('a', open)], configured('b', open, otherRun, api), 'another-run wait'],

  ["a new resource's reservation", [configured('a')], recorded('p', planned, reserved), 'unused-reservation share'],
  ["an equal tunnel's reservation in a saved plan", [saved('a', reserved)], configured('b'), 'confirmed-by-saved-plan share'],
  ["another target on a new resource's reservation", [recorded('p', planned, reserved)], configured('q', api), 'promised-to-a-new-resource refuse'],
  ['a resource that was not promised the port', [recorded('p', planned, reserved)], configured('q', planned, { key: 'other' }), 'promised-resource-comes-first wait'],

  ['the replacement of a block', [held('replaced', 'a')], configured('p', api), 'successor share'],
  ['a deposed resource', [configured('b', api, { predecessors: ['a'] })], leaving('a'), 'successor share'],
  ['a data source on the port of a replaced block', [held('replaced', 'a')], configured('d', data, api), 'old-dependents-still-need-it refuse'],
  ['a new resource with a new token', [configured('p', planned, digest)], configured('q', planned, digest, otherRoute, laterPlugin), 'secrets-may-be-renewed dispute'],
  ['one of two equal blocks changing first', [recorded('a'), recorded('b')], configured('a', api), 'state-not-planned-yet dispute'],
  ['a port that the state has for two tunnels', [recorded('a'), recorded('b', otherRoute)], configured('a', keepsPort), 'recorded-for-two-tunnels refuse'],
  ['the other of those', [held('displaced', 'a'), recorded('b', otherRoute)], configured('b', otherRoute, { portSource: 'recorded' }), 'old-addresses-only dispute'],
  ['two blocks that both move away', [leaving('a')], leaving('b', api), 'old-addresses-only dispute'],
  ['a recorded port that a new block chose', [configured('p', api, chosen)], configured('a'), 'chosen-by-another-block refuse'],
  ['its refresh', [configured('p', api, chosen)], recorded('a'), 'state-not-planned-yet dispute'],
  ['its plan, with unknown settings', [configured('p', api, chosen)], held('kept', 'a'), 'chosen-by-another-block refuse'],
  ['a new block after a removal', [leaving('a')], configured('p', api), 'old-dependents-still-need-it refuse'],
  ['a removal after a new block', [configured('p', api)], leaving('a'), 'old-dependents-still-need-it refuse'],

  ["a bastion's port and another login", [configured('a', remote)], configured('b', remote, otherRun, otherRoute), 'bastion-decides share'],
  ["a bastion's port and another run's target", [configured('a', remote)], configured('b', remote, otherRun, api), 'another-run wait'],
  ["a bastion's port and a late state", [configured('a', remote)], recorded('b', remote, api), 'state-not-planned-yet keep'],
  ["a bastion's port and a replacement", [held('replaced', 'a', remote)], configured('b', remote, api), 'port-passes-on replace'],
  ["a bastion's port that has passed on", [configured('b', remote, api)], held('replaced', 'a', remote), 'successor-has-the-port keep'],
  ["a bastion's port and equal blocks that change", [recorded('a', remote), recorded('b', remote)], configured('b', remote, api), 'equal-blocks-change-together replace'],
  ["a bastion's port that is kept, and a new block", [configured('b', remote, api)], held('kept', 'a', remote), 'two-blocks refuse'],
  ["a bastion's port that is left with new secrets", [leaving('a', remote)], leaving('a', remote, otherRoute), 'block-is-leaving-already keep'],
  ["a bastion's port and a new block", [recorded('a', remote)], configured('b', remote, api), 'two-blocks refuse'],
];

const decisionOf = (claim, table, rules?) => {
  const [first] = judge(claim, table, rules).rulings;
  return `${first?.rule} ${first?.outcome}`;
};

test.each(CASES)('%s', (_, table, claim, decision) => {
  expect(decisionOf(claim, table)).toBe(decision);
});

test('every rule decides a case', () => {
  const deciding = new Set(CASES.map(([, , , decision]) => decision));
  const rules = [...LOCAL_RULES, ...REMOTE_RULES].map(({ name, outcome }) => `${name} ${outcome}`);
  expect(rules.filter((rule) => !deciding.has(rule))).toEqual([]);
});

test('a creation ends the planned leases of its own route, and not those of an alias with another key', () => {
  const table = [
    configured('theirs', planned, otherRoute),
    configured('plan', planned),
    configured('replan', planned),
  ];
  const { grant } = judge(configured('r', { plannedAs: 'replan' }), table, []);
  expect(grant.ends.map(({ lease }) => lease.blockId)).toEqual(['plan', 'replan']);
});

test('a deletion makes way only for a successor that was announced', () => {
  const givesWay = LEASE_STATES.filter((state) => nextState(state, 'deleted') === 'replaced');
  expect(givesWay).toEqual(['awaiting-successor', 'replaced']);
});

test.each([
  ['a free first choice', [], { port: PORT, missed: undefined }],
  ["another run's tunnel", [configured('a', otherRun, otherRoute)], { port: PORT, missed: undefined }],
  ['another route', [configured('a', otherRoute)], { port: PORT + 1, missed: { port: PORT } }],
  ['a state that is yet to be planned', [recorded('a', api)], { port: PORT + 1, missed: { port: PORT } }],
  [
    "the run's earlier choice",
    [configured('a', chosen, { listenAddress: listenAddressOf(PORT + 7) })],
    { port: PORT + 7 },
  ],
  [
    "another alias's choice",
    [configured('a', chosen, { listenAddress: listenAddressOf(PORT + 7) }, otherRoute)],
    { port: PORT },
  ],
])('the choice of a port, given %s', (_, table, expected) => {
  expect(choosePort(configured('p', chosen), KEY, table, () => false)).toMatchObject(expected);
});

test("a command's choice is none of Terraform's", () => {
  const { port } = choosePort(configured('c', chosen, { form: 'exec' }), KEY, [], () => false);
  expect(port < 20_000 || port > 29_999).toBe(true);
});
