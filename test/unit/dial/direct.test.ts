import { commandSpec } from '../../../src/legs/command/spec.ts';
import {
  directSpec,
  isOnlyOnBastion,
  routeForTunnel,
  routesForTunnels,
} from '../../../src/legs/direct/spec.ts';
import { machineSettingsOf } from '../../../src/settings/machine-settings.ts';
import { machineWith } from '../../support/machine.ts';

test.each(
  `localhost LOCALHOST. app.localhost ip6-localhost localhost.localdomain 127.0.0.1 127.9.9.9 127.1 2130706433
   0x7f.1 0.0.0.0 0 ::1 :: 0:0:0:0:0:0:0:1 ::ffff:127.0.0.1 169.254.0.1 fe80::1 fe80::1%eth0`.split(/\s+/),
)("%s is the bastion's own", (host) => {
  expect(isOnlyOnBastion({ host, port: 1 })).toBe(true);
});

test.each(
  'db.internal localhost.example.com notlocalhost 127.example.com 10.0.0.5 1.127.0.1 fd00::5 ::ffff:10.0.0.5'.split(
    ' ',
  ),
)('%s can be dialled from here', (host) => expect(isOnlyOnBastion({ host, port: 1 })).toBe(false));

describe('two jobs whose proxy commands run in different folders', () => {
  const routeIn = (cwd) => {
    const command = commandSpec({ argv: ['./connect'], env: {}, cwd, label: 'connect' }, 'proxy_command');
    return { paths: [[directSpec({ route: { paths: [[command]] } })]] };
  };
  const forward = (host) => ({ kind: 'forward', target: { host, port: 5432 } });

  test.each([
    ['a target that is dialled from here', true, forward('db.internal')],
    ["the bastion's loopback", false, forward('localhost')],
    ['SOCKS, which can reach that too', false, { kind: 'socks' }],
  ])('for %s, two bastions give one route: %s', (_, isShared, tunnel) => {
    const [one, other] = ['/one', '/other'].map((cwd) => routeForTunnel(routeIn(cwd), tunnel));
    expect(JSON.stringify(one) === JSON.stringify(other)).toBe(isShared);
    // So a killed sidecar's tunnels are opened again.
    expect(routesForTunnels(routeIn('/one'))).toContainEqual(one);
  });
});

describe('the settings of the machine', () => {
  const of = (written, env = {}, more = {}) =>
    machineSettingsOf(written, { ...machineWith({}, env), ...more });

  test('come from the provider block, then from the environment', () => {
    const env = { JUMPHOST_DIRECT: ' True\n', JUMPHOST_ACCESS: 'run' };
    expect(of({})).toEqual({ access: undefined, direct: false });
    expect(of({ access: '', direct: null }, env)).toEqual({ access: 'run', direct: true });
    expect(of({ access: 'user', direct: false }, env)).toEqual({ access: 'user', direct: false });
  });

  test.each(['JUMPHOST_DIRECT', 'JUMPHOST_ACCESS'])(
    'a misspelt %s is an error, and not the default',
    (name) => {
      expect(() => of({}, { [name]: 'usr' })).toThrow(`${name} is not valid`);
    },
  );
});
