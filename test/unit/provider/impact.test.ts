import protobuf from 'protobufjs/minimal.js';
import { coreOf } from '../../../src/provider/saved-plan/core.ts';
import { readChanges } from '../../../src/provider/saved-plan/plan-changes.ts';
import { changesAnythingElse, planMayRepair, needOf } from '../../../src/provider/saved-plan/impact.ts';

const OURS = 'provider["terraform.local/local/jumphost"]';
const [CREATE, READ, UPDATE, DELETE, REPLACE, FORGET, NINE] = [1, 2, 3, 5, 6, 8, 9];
const TUNNEL = 'module.m["a]"].jumphost_ssh.db[0]';
const tunnel = { address: TUNNEL, privateData: {} };

function planOf(actions, moreFields = []) {
  const writer = protobuf.Writer.create();
  const field = (number) => writer.uint32((number << 3) | 2);
  for (const [address, action] of Object.entries(actions)) {
    field(3).fork();
    field(13).string(address);
    field(8).string(address.includes('jumphost_') ? OURS : 'provider["example.com/a/b"]');
    field(9).fork().uint32(8).uint32(action).ldelim().ldelim();
  }
  for (const number of moreFields) field(number).string('');
  const dependencies = new Map([
    ['module.app.role.linked', new Set(['module.m.jumphost_ssh.db'])],
    ['module.m.jumphost_ssh.db', new Set(['instance.bastion'])],
  ]);
  return { ...readChanges(writer.finish()), dependencies };
}

const LINKED = 'module.app[1].role.linked["x"]';

test.each([
  [{ [LINKED]: UPDATE }, [], 'linked'],
  [{ [LINKED]: 77 }, [], 'linked'],
  [{ [LINKED]: NINE }, [], 'linked'],
  [{ [LINKED]: DELETE, [TUNNEL]: DELETE }, [], 'linked'],
  [{ [LINKED]: UPDATE, [TUNNEL]: DELETE }, [], 'unlinked'],
  [{ 'role.other': REPLACE }, [], 'unlinked'],
  [{ 'role.other': CREATE }, [], 'new'],
  [{ 'module.data.data.http.late': READ }, [], 'new'],
  [{}, [30], 'new'],
  [{ 'role.other': CREATE }, [5], 'unlinked'],
  [{ 'role.other': CREATE, [TUNNEL]: 0 }, [5], 'new'],
])('a plan with %j and the fields %j has the need %j', (actions, fields, need) => {
  const plan = planOf(actions, fields);
  expect([changesAnythingElse(plan), needOf(tunnel, plan)]).toEqual([true, need]);
});

test('what asks nothing of another provider needs no login', () => {
  const idle = {
    [LINKED]: 0,
    'role.forgotten': FORGET,
    'module.m.ephemeral.secret.opened': NINE,
    'data.http.gone': DELETE,
    'jumphost_ssh.new': CREATE,
  };
  expect(changesAnythingElse(planOf(idle))).toBe(false);
});

test.each([
  [{ [TUNNEL]: UPDATE }, true],
  [{ 'instance.bastion[0]': REPLACE }, true],
  [{ [TUNNEL]: DELETE, 'instance.bastion': DELETE }, false],
  [{ [LINKED]: CREATE }, false],
])('whether %j may mend the tunnel is %j', (actions, expected) => {
  expect(planMayRepair(tunnel, planOf(actions), [])).toBe(expected);
});

test('the two products began to configure idle providers in different releases', () => {
  const recent = (version) => [coreOf(version, false).isRecent, coreOf(version, true).isRecent];
  expect(['1.9.8', '1.10.3', '1.11.0-beta1'].map(recent)).toEqual([
    [false, false],
    [true, false],
    [true, true],
  ]);
});
