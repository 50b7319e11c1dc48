import { Canceller } from '../../../src/net/cancellation.ts';

describe.each([
  ["Node's own", () => new AbortController(), ({ signal }) => signal],
  ['a Canceller', () => new Canceller(), (canceller) => canceller],
  ["a Canceller's signal", () => new Canceller(), ({ signal }) => signal],
])('%s', (_, create, signalOf) => {
  test('tells each listener that is left once, and keeps the first reason', () => {
    const controller = create();
    const signal = signalOf(controller);
    const [removed, last] = [jest.fn(), jest.fn()];
    for (const listener of [() => signal.removeEventListener('abort', removed), removed, last])
      signal.addEventListener('abort', listener);
    signal.throwIfAborted();

    controller.abort(new Error('first'));
    controller.abort(new Error('second'));

    expect([removed, last].map(({ mock }) => mock.calls.length)).toEqual([0, 1]);
    expect(() => signal.throwIfAborted()).toThrow('first');
  });

  test('is aborted for whoever looks only afterwards', () => {
    const controller = create();

    controller.abort();

    const { aborted, reason } = signalOf(controller);
    expect([aborted, reason.name]).toEqual([true, 'AbortError']);
  });
});
