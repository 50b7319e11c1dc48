import { PassThrough } from 'node:stream';
import { Session } from '../../../src/dial/session.ts';
import { JumphostError } from '../../../src/model/problem.ts';
import {
  FakeDialer,
  fakeLink,
  hang,
  LOST,
  problem,
  UNREACHABLE,
  watch,
} from '../../support/fake-dialling.ts';
import { routeOf } from '../../support/legs/rig.ts';

const WAIT = { timeoutMs: 30_000 };
const TARGET = { host: 'db', port: 5432 };
const REFUSED = problem('login-refused');
const pass = (ms) => jest.advanceTimersByTimeAsync(ms);

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

function sessionWith(outcomes, more = {}) {
  const dialer = new FakeDialer(...outcomes);
  const warnings = [];
  const route = {
    ...routeOf({ kind: 'fake', name: 'bastion' }),
    connectTimeoutMs: 30_000,
    ...more,
  };
  const session = new Session(route, dialer, { log() {}, warn: (one) => warnings.push(one) });
  return { session, dialer, warnings };
}

const gapsOf = ({ times }) => times.slice(1).map((time, index) => time - times[index]);

describe('keeping a link', () => {
  test('nothing is dialled until it is needed, and all who wait share one dial', async () => {
    const { session, dialer } = sessionWith([fakeLink()]);
    await pass(60_000);
    expect([session.state, dialer.times]).toEqual(['idle', []]);

    await Promise.all([session.ready(WAIT), session.connect(TARGET, WAIT), session.ready(WAIT)]);

    expect([session.state, dialer.times.length]).toEqual(['connected', 1]);
  });

  test('an idle link outlasts every timeout', async () => {
    const link = fakeLink();
    const { session, dialer } = sessionWith([link]);
    await session.ready(WAIT);

    await pass(24 * 3_600_000);

    expect([session.link, link.closed, dialer.times.length, jest.getTimerCount()]).toEqual([
      link,
      false,
      1,
      0,
    ]);
  });

  test('a lost link is a warning, and the next use dials again', async () => {
    const [first, second] = [fakeLink(), fakeLink()];
    const { session, dialer, warnings } = sessionWith([first, second]);
    await session.ready(WAIT);

    first.lose();
    await pass(60_000);
    expect([session.state, first.closed, warnings, dialer.times.length]).toEqual(['idle', true, [LOST], 1]);

    await session.ready(WAIT);
    expect(session.link).toBe(second);
  });

  test('a booting bastion is tried at pauses that grow to two seconds', async () => {
    const { session, dialer } = sessionWith([...Array(8).fill(UNREACHABLE), fakeLink()]);
    const ready = watch(session.ready(WAIT));

    await pass(10_000);

    expect(ready).toEqual({ done: true, value: undefined });
    const ceilings = [100, 200, 400, 800, 1600, 2000, 2000, 2000];
    expect(
      gapsOf(dialer).map((gap, index) => gap <= ceilings[index] && gap >= 0.74 * ceilings[index]),
    ).toEqual(ceilings.map(() => true));
  });

  test('a wait ends with the last real problem, and the dialling stops once nobody waits', async () => {
    const { session, dialer } = sessionWith([UNREACHABLE]);
    const ready = watch(session.ready(WAIT));

    await pass(29_999);
    expect(ready.done).toBe(false);
    await pass(1);
    expect(ready.problem).toEqual(UNREACHABLE);

    await pass(2000);
    const dials = dialer.times.length;
    await pass(60_000);
    expect([session.state, dialer.times.length]).toEqual(['failed', dials]);
  });

  test('a silent bastion is reported by the stage that it was stuck in', async () => {
    const { session } = sessionWith(['silence']);
    const ready = watch(session.ready(WAIT));

    await pass(30_000);

    expect(ready.problem.code).toBe('handshake');
  });

  test('fifty short waits in a row take no longer than one', async () => {
    const { session } = sessionWith([UNREACHABLE]);
    const all = watch(
      (async () => {
        for (let wait = 0; wait < 50; wait++) await session.ready({ timeoutMs: 5000 }).catch(() => undefined);
      })(),
    );

    await pass(5100);

    expect(all.done).toBe(true);
  });

  test('a refused login is repeated from memory, for twice as long each time up to a minute', async () => {
    const { session, dialer } = sessionWith([REFUSED]);

    for (let second = 0; second < 200; second++) {
      await expect(session.ready(WAIT)).rejects.toMatchObject({ problem: REFUSED });
      await pass(1000);
    }

    expect(gapsOf(dialer)).toEqual([5000, 10_000, 20_000, 40_000, 60_000, 60_000]);
  });

  test('a new phase may try a refused login at once', async () => {
    const { session } = sessionWith([REFUSED, fakeLink()]);
    await expect(session.ready(WAIT)).rejects.toThrow();

    session.forgetFailure();

    await expect(session.ready(WAIT)).resolves.toBeUndefined();
  });

  test('retry_login tries a refused login again, but slowly', async () => {
    const { session, dialer } = sessionWith([REFUSED, REFUSED, fakeLink()], { retryLogin: true });
    const ready = watch(session.ready(WAIT));

    await pass(3000);

    expect(ready).toEqual({ done: true, value: undefined });
    expect(Math.min(...gapsOf(dialer))).toBeGreaterThanOrEqual(749);
  });

  test('disconnecting cancels the waits and the dial', async () => {
    const { session, dialer } = sessionWith(['silence']);
    const ready = watch(session.ready(WAIT));
    await pass(1000);

    await session.disconnect();
    await pass(60_000);

    expect([ready.problem.code, session.state, dialer.times.length]).toEqual(['cancelled', 'idle', 1]);
  });
});

describe('connecting through it', () => {
  const NOT_UP = problem('target-unreachable', { transient: true });

  function linkWhoseTargetIsUpAtTry(good) {
    let tries = 0;
    return fakeLink('bastion', async () => {
      if (++tries < good) throw new JumphostError(NOT_UP);
      return new PassThrough();
    });
  }

  test('a connection tries the target once, and a check waits for it', async () => {
    const { session } = sessionWith([linkWhoseTargetIsUpAtTry(5)]);
    await expect(session.connect(TARGET, WAIT)).rejects.toMatchObject({ problem: NOT_UP });

    const checked = watch(session.checkTarget(TARGET, WAIT));
    await pass(1000);

    expect(checked).toEqual({ done: true, value: undefined });
  });

  test('a target that never answers is blamed, and not the bastion', async () => {
    const { session } = sessionWith([fakeLink('bastion', (_, attempt) => hang(attempt, NOT_UP))]);
    const connected = watch(session.connect(TARGET, WAIT));

    await pass(30_000);

    expect(connected.problem).toEqual(NOT_UP);
  });

  test('a connection made just after the bastion went silent outlasts the probes', async () => {
    const frozen = fakeLink('bastion', (_, attempt) => {
      attempt.waitFor(() => NOT_UP);
      return attempt.until(frozen.lost.then((lost) => Promise.reject(new JumphostError(lost))));
    });
    const { session } = sessionWith([frozen, fakeLink()]);
    await session.ready(WAIT);
    const connected = watch(session.connect(TARGET, WAIT));

    await pass(20_000);
    frozen.silent = true;
    await pass(20_000);
    expect(connected.done).toBe(false);
    frozen.lose();
    await pass(100);

    expect(connected.value).toBeInstanceOf(PassThrough);
  });

  test('a port on the bastion is asked for again after a loss, with nobody connecting', async () => {
    const bound = [];
    const [first, second] = ['first', 'second'].map((name) =>
      Object.assign(fakeLink(name), { listen: async () => (bound.push(name), { close: async () => {} }) }),
    );
    const { session } = sessionWith([first, UNREACHABLE, second]);
    await session.listen(TARGET, () => {}, WAIT);

    first.lose();
    await pass(1000);

    expect(bound).toEqual(['first', 'second']);
  });
});
