import { routingFor } from '../../../src/model/ports/routing.ts';
import { leasesAt } from '../../../src/model/ports/table.ts';
import {
  api,
  configured,
  held,
  leaving,
  OTHER_RUN,
  otherRoute,
  otherRun,
  planned,
  PORT,
  recorded,
  reserved,
  RUN,
} from './leases.ts';
import { listenAddressOf } from './machine.ts';

const clientOf = (...runs) => ({ isThisUserOrRoot: true, runs });
const [ofRun, ofOtherRun, terminal] = [clientOf(RUN), clientOf(OTHER_RUN), clientOf()];
const stranger = { isThisUserOrRoot: false, runs: [] };
const twoRuns = [configured('a'), configured('b', otherRun, otherRoute)];
const [toAll, toRun] = [{ access: 'machine' }, { access: 'run' }];

// Each case: the client, the port's leases, and the sidecar that carries the connection, or else why none does.
// prettier-ignore
test.each([
  ['another user', stranger, [configured('a')], 'other-user'],
  ['another user within the run, as through sudo', { ...stranger, runs: [RUN] }, [configured('a')], 'other-user'],
  ['another user, with access = "machine"', stranger, [configured('a', toAll)], 'one'],
  ['another user, where only one of two runs lets them in', stranger, [configured('a'), configured('b', otherRun, otherRoute, toAll)], 'several-tunnels'],
  ['a client of the first of two runs', ofRun, twoRuns, 'one'],
  ['a client of the second', ofOtherRun, twoRuns, 'two'],
  ['a client of a run within a run', clientOf(OTHER_RUN, RUN), twoRuns, 'two'],
  ['a run within `jumphost exec`', clientOf(OTHER_RUN, RUN), [configured('a', { form: 'exec' })], 'one'],
  ['a run beside `jumphost open`', ofOtherRun, [configured('a', { form: 'open' })], 'one'],
  ['a run with an old address', ofOtherRun, [configured('a')], 'other-run'],
  ['that run, with access = "machine"', ofOtherRun, [configured('a', toAll)], 'other-run'],
  ['a terminal beside one run', terminal, [configured('a')], 'one'],
  ['a terminal, with access = "run"', terminal, [configured('a', toRun)], 'outside-run'],
  ['a terminal beside two runs with one tunnel', terminal, [configured('a'), configured('b', otherRun)], 'one'],
  ['a terminal beside two runs with two', terminal, twoRuns, 'several-tunnels'],

  ['a block whose lease has moved to another sidecar', ofRun, [recorded('a'), configured('a', api, otherRoute)], 'two'],
  ['a replaced block and its successor', ofRun, [held('replaced', 'a'), configured('p', api, otherRoute)], 'two'],
  ['a deleted block and a new one', ofRun, [leaving('a'), configured('p', api)], 'disputed'],
  ["a new resource's reservation", ofRun, [recorded('a'), recorded('p', api, planned, reserved)], 'one'],
  ['two targets in one run', ofRun, [configured('a'), recorded('b', api)], 'disputed'],
  ['two routes in one run', ofRun, [configured('a'), leaving('b', otherRoute)], 'disputed'],
  ["a state's reservation", ofRun, [configured('a'), recorded('b', reserved)], 'disputed'],
  ["a run's reservation beside another run's tunnel", ofRun, [recorded('a', reserved), configured('b', otherRun)], 'reserved'],
  ["a run's killed sidecar beside another's", ofRun, [configured('a', { health: 'gone' }), configured('b', otherRun, otherRoute)], 'sidecar-lost'],
])('%s', (_, client, table, expected) => {
  const routing = routingFor(client, leasesAt(table, listenAddressOf(PORT)));
  expect(routing.carrier?.sidecar ?? routing.reason ?? routing.way).toBe(expected);
});
