import { decode, encode } from '@msgpack/msgpack';
import { addProviderService } from '../../../src/plugin/provider-service.ts';

const attributes = {
  name: { type: 'string', presence: 'optional', description: '' },
  port: {
    type: 'number',
    presence: 'optional',
    description: '',
    check: (n) => (n > 0 ? undefined : 'Too low.'),
  },
};
const packed = (value) => ({ msgpack: encode(value) });
const [OLD, NEW] = [packed({ name: 'old', port: 1 }), packed({ name: 'new', port: 1 })];
const KEPT = Buffer.from('kept');
const UPDATE = { priorState: OLD, currentState: OLD, proposedNewState: NEW, plannedState: NEW, config: NEW };

/** Calls a method of a provider with one resource, whose steps change nothing unless `steps` says so. */
function call(method, request, steps = {}) {
  const resource = {
    attributes,
    read: async ({ values }) => ({ values }),
    plan: async ({ config }) => ({ values: config }),
    apply: async ({ config }) => ({ values: config }),
    ...steps,
  };
  const provider = {
    resources: { thing: resource },
    diagnose: (error) => ({ severity: 'error', summary: error.message, detail: '' }),
  };
  const answers = new Map();
  addProviderService(
    { serve: ({ path }, answer) => answers.set(path, answer), serveEmptyStream() {} },
    provider,
  );
  const message = {
    typeName: 'thing',
    privateData: KEPT,
    priorPrivate: KEPT,
    plannedPrivate: KEPT,
    ...request,
  };
  return answers.get(`/tfplugin6.Provider/${method}`)(message, new AbortController().signal);
}

jest.mock('../../../src/plugin/log.ts');

describe.each([
  ['ReadResource', 'read', 'privateData'],
  ['PlanResourceChange', 'plan', 'plannedPrivate'],
  ['ApplyResourceChange', 'apply', 'privateData'],
])('%s', (method, step, field) => {
  test('keeps private data that the block leaves alone', async () => {
    expect(await call(method, UPDATE)).toMatchObject({ [field]: KEPT, diagnostics: [] });
  });

  test('sends private data that the block changed', async () => {
    const answer = await call(method, UPDATE, { [step]: async () => ({ values: {}, private: 'changed' }) });
    expect(answer[field].toString()).toBe('changed');
  });
});

test.each([
  ['ReadResource', 'read', UPDATE],
  ['ApplyResourceChange', 'apply', UPDATE],
  ['ApplyResourceChange', 'delete', { ...UPDATE, plannedState: packed(null) }],
])('%s keeps the state when %s fails', async (method, step, request) => {
  const answer = await call(method, request, { [step]: () => Promise.reject(new Error('Broken')) });
  expect(answer).toMatchObject({ newState: OLD, privateData: KEPT, diagnostics: [{ summary: 'Broken' }] });
});

test('a value that became known only for the apply is checked before the block sees it', async () => {
  const apply = jest.fn();
  const answer = await call('ApplyResourceChange', { ...UPDATE, config: packed({ port: 0 }) }, { apply });
  expect(answer.diagnostics).toMatchObject([{ detail: 'Too low.' }]);
  expect(apply).not.toHaveBeenCalled();
});

test("a validation's warning is not repeated by the plan", async () => {
  const validate = (_, { report }) => report({ severity: 'warning', summary: 'Careful', detail: '' });
  expect((await call('ValidateResourceConfig', UPDATE, { validate })).diagnostics).toHaveLength(1);
  expect((await call('PlanResourceChange', UPDATE, { validate })).diagnostics).toEqual([]);
});

test('a stored state gains missing attributes as null, and loses retired ones', async () => {
  const load = jest.fn();
  const rawState = { json: Buffer.from('{"name":"db","retired":true}') };
  const { state } = await call('UpgradeResourceState', { version: 0, rawState }, { load });
  expect(decode(state.msgpack)).toEqual({ name: 'db', port: null });
  expect(load).toHaveBeenCalledWith({ name: 'db', port: null }, expect.anything());
});

test('a state of a newer schema version is refused', async () => {
  const answer = await call('UpgradeResourceState', { version: 1, rawState: { json: Buffer.from('{}') } });
  expect(answer.state).toBeUndefined();
  expect(answer.diagnostics).toMatchObject([{ summary: 'The state is from a newer provider' }]);
});

test.each(['other', 'constructor'])('the type name %s is refused', async (typeName) => {
  const { diagnostics } = await call('ReadResource', { ...UPDATE, typeName });
  expect(diagnostics).toMatchObject([{ summary: 'Unknown block type' }]);
});
