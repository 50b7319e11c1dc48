import { RouteDialer } from '../../../src/dial/dialer.ts';
import { JumphostError } from '../../../src/model/problem.ts';
import { pause, withDeadline } from '../../../src/net/deadline.ts';
import { fakeLink, hang, problem, UNREACHABLE, watch } from '../../support/fake-dialling.ts';
import { routeOf } from '../../support/legs/rig.ts';

const pass = (ms) => jest.advanceTimersByTimeAsync(ms);
const CHANGED = problem('host-key-changed', { stage: 'host key' });
const REFUSED = problem('login-refused', { stage: 'login' });

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

/** Each host takes `connectMs` and `loginMs`, of which Infinity is silence, and may end with `fails`. */
function dialerOf(hosts, paths = Object.keys(hosts).map((name) => [name])) {
  const [events, warnings, links] = [[], [], {}];
  const spend = (ms, attempt) => (ms === Infinity ? hang(attempt, UNREACHABLE) : pause(ms, attempt.signal));
  const legOf = ({ name }) => ({
    async establish(_, attempt) {
      const { connectMs = 10, loginMs = 10, fails } = hosts[name];
      events.push(`connect ${name}`);
      await spend(connectMs, attempt);
      if (fails) throw new JumphostError(fails);
      await attempt.inTurn(() => (events.push(`login ${name}`), spend(loginMs, attempt)));
      return (links[name] = fakeLink(name));
    },
  });
  const specs = paths.map((path) => path.map((name) => ({ kind: 'fake', name })));
  const dialer = new RouteDialer(
    { ...routeOf(), paths: specs },
    { secrets: () => [], load: async (spec) => legOf(spec) },
    { log() {}, warn: (one) => warnings.push(one) },
  );
  const dial = () => watch(withDeadline({ timeoutMs: 30_000 }, ({ signal }) => dialer.dial(signal)));
  return { dial, dialer, events, warnings, links };
}

test('a first bastion that works is the only one touched', async () => {
  const { dial, events, warnings } = dialerOf({ a: {}, b: {} });
  const dialled = dial();
  await pass(60_000);
  expect([dialled.value.name, events, warnings]).toEqual(['a', ['connect a', 'login a'], []]);
});

test('a silent first bastion costs two seconds, and a warning says why it was passed over', async () => {
  const { dial, warnings } = dialerOf({ a: { connectMs: Infinity }, b: {} });
  const dialled = dial();

  await pass(2000);
  expect(dialled.done).toBe(false);
  await pass(30);

  expect(dialled.value.name).toBe('b');
  expect(warnings).toEqual([
    expect.objectContaining({
      code: 'fell-back',
      cause: `The tunnels go through b.\n\na: ${UNREACHABLE.cause}`,
    }),
  ]);
});

test('one that fails costs no wait', async () => {
  const dialled = dialerOf({ a: { fails: UNREACHABLE }, b: { fails: REFUSED }, c: {} }).dial();
  await pass(50);
  expect(dialled.value.name).toBe('c');
});

test('nobody else is dialled while a person answers a prompt', async () => {
  const { dial, events } = dialerOf({ a: { loginMs: 20_000 }, b: {} });
  const dialled = dial();
  await pass(60_000);
  expect([dialled.value.name, events]).toEqual(['a', ['connect a', 'login a']]);
});

test('of two that answer together, only one is logged in to', async () => {
  const { dial, events } = dialerOf({ a: { connectMs: 2500, loginMs: 5000 }, b: { connectMs: 600 } });
  const dialled = dial();
  await pass(60_000);
  expect([dialled.value.name, events]).toEqual(['a', ['connect a', 'connect b', 'login a']]);
});

test('a bastion whose login hung goes last at the next dial', async () => {
  const { dial } = dialerOf({ a: { loginMs: Infinity }, b: {} });
  const first = dial();
  await pass(30_000);
  expect(first.problem.transient).toBe(true);

  const second = dial();
  await pass(30);

  expect(second.value.name).toBe('b');
});

test.each([
  ['the first', { a: { fails: CHANGED }, b: {} }],
  ['a slow first', { a: { connectMs: 2100, fails: CHANGED }, b: { connectMs: 500 } }],
  ['a fallback', { a: { fails: UNREACHABLE }, b: { fails: CHANGED }, c: {} }],
])('a changed host key of %s stops the dial', async (_, hosts) => {
  const { dial, events } = dialerOf(hosts);
  const dialled = dial();
  await pass(60_000);
  expect(dialled.problem).toMatchObject({ ...CHANGED, transient: false });
  expect(events.filter((event) => event.startsWith('login'))).toEqual([]);
});

test("if all fail, the error gives each one's cause and remedy", async () => {
  const dialled = dialerOf({ a: { connectMs: Infinity }, b: { fails: REFUSED } }).dial();
  await pass(30_000);
  expect(dialled.problem).toMatchObject({
    code: 'no-bastion-works',
    cause: `None of the bastions could be used.\n\na: ${UNREACHABLE.cause}\n\nb: ${REFUSED.cause}`,
    remedy: `${UNREACHABLE.remedy}\n\n${REFUSED.remedy}`,
    transient: true,
  });
});

test('if all refuse the login, that is the error, and waiting will not mend it', async () => {
  const dialled = dialerOf({ a: { fails: REFUSED }, b: { fails: REFUSED } }).dial();
  await pass(100);
  expect(dialled.problem).toMatchObject({ code: 'login-refused', transient: false });
});

test('a bastion that refused is left alone while another is retried, until someone may have mended it', async () => {
  const { dial, dialer, events } = dialerOf({ a: { fails: REFUSED }, b: { fails: UNREACHABLE } });
  for (let round = 0; round < 3; round++) {
    dial();
    await pass(100);
  }
  dialer.forgetFailures();
  dial();
  await pass(100);

  expect(events.map((event) => event.at(-1)).join('')).toBe('abbbab');
});

test('legs that all paths share are established once, and all end together', async () => {
  const { dial, events, links } = dialerOf({ jump: {}, a: { fails: UNREACHABLE }, b: {}, cluster: {} }, [
    ['jump', 'a', 'cluster'],
    ['jump', 'b', 'cluster'],
  ]);
  const dialled = dial();
  await pass(100);
  expect(events.filter((event) => event.startsWith('login'))).toEqual([
    'login jump',
    'login b',
    'login cluster',
  ]);

  links.b.lose();
  await pass(0);

  expect((await dialled.value.lost).code).toBe('connection-lost');
  expect(Object.values(links).map(({ closed }) => closed)).toEqual([true, true, true]);
});
