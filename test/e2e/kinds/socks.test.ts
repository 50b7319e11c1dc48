import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { LIMITS } from '../../../src/model/limits.ts';
import {
  acceptsConnections,
  createWorkspace,
  exchange,
  freePort,
  hcl,
  holdAtPrompt,
  onCleanUp,
  output,
  providerBlock,
  startEchoTarget,
  startGate,
  startHttpTarget,
  startSshd,
  systemProgram,
} from '../../support/index.ts';

let sshd, web, echo, closedPort, forbiddenPort, open, limited;

const curl = (proxy, url) =>
  output([systemProgram('curl'), '-sSf', '--proxytunnel', '--proxy', proxy, url], { env: {} });
const connectRequest = (authority) => `CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n\r\n`;
const socksRequest = (host, port, command = 1) =>
  Buffer.from([5, 1, 0, 5, command, 0, 3, host.length, ...Buffer.from(host), port >> 8, port & 255]);
const send = (port, bytes) => buffer(connect({ port, host: '127.0.0.1', allowHalfOpen: true }).end(bytes));

describe('a running proxy', () => {
  let apply, ipv6Port;

  beforeAll(async () => {
    [web, echo, closedPort, forbiddenPort, ipv6Port] = await Promise.all([
      startHttpTarget('private'),
      startEchoTarget(),
      freePort(),
      freePort(),
      freePort(),
    ]);
    const permitted = [web.port, echo.port, closedPort, ipv6Port].map((port) => `*:${port}`);
    sshd = await startSshd({
      hosts: { 'web.internal': '127.0.0.1', 'other.example': '127.0.0.1' },
      config: [`PermitOpen ${permitted.join(' ')}`],
    });
    const workspace = await createWorkspace(`
      ${providerBlock(sshd.settings)}
      data "jumphost_socks" "open" {}
      resource "jumphost_socks" "limited" { allow = ["*.internal", "127.0.0.2/31"] }
      data "jumphost_socks" "off" { enabled = false }
      output "open" { value = data.jumphost_socks.open.local_port }
      output "limited" { value = jumphost_socks.limited.local_port }
      output "socks5" { value = data.jumphost_socks.open.socks5_url }
      output "http" { value = data.jumphost_socks.open.http_url }
      output "off" { value = data.jumphost_socks.off.socks5_url == null && data.jumphost_socks.off.http_url == null }
    `);
    apply = await holdAtPrompt(workspace);
    [open, limited] = [apply.port('open'), apply.port('limited')];
  });

  test('curl reaches a name that only the bastion knows, and addresses, through both protocols', async () => {
    const ipv6 = createServer((_, response) => response.end('private')).listen(ipv6Port, '::1');
    await once(ipv6, 'listening');
    onCleanUp(() => ipv6.close());
    expect([apply.output('socks5'), apply.output('off')]).toEqual([`socks5://127.0.0.1:${open}`, 'true']);

    for (const proxy of [apply.output('socks5').replace('socks5', 'socks5h'), apply.output('http')]) {
      for (const target of [`web.internal:${web.port}`, `127.0.0.1:${web.port}`, `[::1]:${ipv6Port}`]) {
        expect(await curl(proxy, `http://${target}/`)).toBe('private');
      }
    }
    expect(sshd.logins()).toBe(1);
  });

  test('bytes sent with the greeting arrive, through a half-close', async () => {
    const viaSocks = await send(
      open,
      Buffer.concat([socksRequest('web.internal', echo.port), Buffer.from('early')]),
    );
    expect([viaSocks[3], viaSocks.toString('latin1', 12)]).toEqual([0, 'early']);
    expect(await exchange(open, `${connectRequest(`web.internal:${echo.port}`)}early`)).toMatch(
      /^HTTP\/1.1 200 .*\r\n\r\nearly$/,
    );
  });

  test('each failure has its own reply', async () => {
    const cases = [
      [open, '127.0.0.1', closedPort, 5, 502],
      [open, 'nowhere.invalid', web.port, 4, 502],
      [open, '127.0.0.1', forbiddenPort, 2, 403],
      [limited, 'web.internal', echo.port, 0, 200],
      [limited, 'other.example', echo.port, 2, 403],
      [limited, '127.0.0.1', echo.port, 2, 403],
      [limited, '127.0.0.2', closedPort, 5, 502],
    ];
    for (const [proxy, host, port, code, status] of cases) {
      const socksReply = await send(proxy, socksRequest(host, port));
      const httpReply = await exchange(proxy, connectRequest(`${host}:${port}`));
      expect([host, socksReply[3], Number(httpReply.split(' ')[1])]).toEqual([host, code, status]);
    }
    expect((await send(open, socksRequest('web.internal', web.port, 2)))[3]).toBe(7);
    expect([...(await send(open, Buffer.from([5, 1, 2])))]).toEqual([5, 255]);
    expect(await exchange(open, 'GET / HTTP/1.1\r\n\r\n')).toMatch(/^HTTP\/1.1 400/);
    expect(await exchange(open, 'C'.repeat(LIMITS.proxyGreetingBytes + 1))).toMatch(/^HTTP\/1.1 431/);
  });

  test('a client that never finishes its greeting is dropped, and holds up no other', async () => {
    const dawdler = connect(open, '127.0.0.1');
    dawdler.write('CONN');

    expect(await curl(apply.output('http'), `${web.url}/`)).toBe('private');
    expect(await buffer(dawdler)).toHaveLength(0);
  });

  test('a refused target is a warning that names `allow`', async () => {
    await send(limited, socksRequest('other.example', echo.port));

    expect((await apply.approve()).text).toMatch(
      /The target is not in the allow list.*other\.example.*`allow`/,
    );
  });
});

test('the proxy is closed like any tunnel, and its ephemeral form works', async () => {
  const [bastion, target, gate, port] = await Promise.all([
    startSshd(),
    startHttpTarget(),
    startGate(),
    freePort(),
  ]);
  const workspace = await createWorkspace(`
    ${providerBlock(bastion.settings)}
    ephemeral "jumphost_socks" "passing" {}
    resource "jumphost_socks" "kept" { local_port = ${port} }
    resource "null_resource" "use" {
      provisioner "local-exec" { command = "curl -sSfp -x \${ephemeral.jumphost_socks.passing.http_url} ${target.url}/ephemeral" }
    }
    resource "jumphost_close" "kept" {
      tunnel_id  = jumphost_socks.kept.id
      depends_on = [null_resource.use]
    }
    ${gate.block({ closed: 'jumphost_close.kept.id' })}
  `);

  await gate.reached(workspace.spawn(['apply', '-auto-approve']));

  expect(target.requests).toEqual(['/ephemeral']);
  expect(await acceptsConnections(port)).toBe(false);
  expect(bastion.logins()).toBe(1);
});

test('validate rejects an entry of `allow` that could never match', async () => {
  const entries = ['10.0.0.0/33', '10.0.*', 'db.internal:5432'];
  const workspace = await createWorkspace(
    entries.map((entry, index) => `data "jumphost_socks" "s${index}" { allow = ${hcl([entry])} }`).join('\n'),
  );

  const { text } = await workspace.fail(['validate']);

  for (const entry of entries) expect(text).toContain(`"${entry}" is neither a host pattern nor a CIDR`);
});
