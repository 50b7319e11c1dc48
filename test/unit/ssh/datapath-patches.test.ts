import crypto from 'node:crypto';

// ssh2 takes these functions when it loads, so it is imported once they are watched.
const spies = {
  createCipheriv: jest.spyOn(crypto, 'createCipheriv'),
  createDecipheriv: jest.spyOn(crypto, 'createDecipheriv'),
  randomFillSync: jest.spyOn(crypto, 'randomFillSync'),
  instantiate: jest.spyOn(WebAssembly, 'instantiate'),
};
const { CIPHER_INFO, createCipher, createDecipher } = jest.requireActual('ssh2/lib/protocol/crypto.js');

afterAll(() => jest.restoreAllMocks());

function gcmPair(onPayload, writes = []) {
  const [info, key, iv] = [
    CIPHER_INFO['aes128-gcm@openssh.com'],
    crypto.randomBytes(16),
    crypto.randomBytes(12),
  ];
  const shared = { seqno: 0, forceNative: true };
  const decipher = createDecipher({
    inbound: { ...shared, decipherInfo: info, decipherKey: key, decipherIV: Buffer.from(iv), onPayload },
  });
  const onWrite = (data) => {
    writes.push(data.length);
    decipher.decrypt(data, 0, data.length);
  };
  return createCipher({ outbound: { ...shared, cipherInfo: info, cipherKey: key, cipherIV: iv, onWrite } });
}

test('gcm-key-objects: packets are encrypted and decrypted with key objects', () => {
  const payloads = [];
  const cipher = gcmPair((payload) => void payloads.push(String(payload)));

  const packet = cipher.allocPacket(5);
  packet.write('hello', 5);
  cipher.encrypt(packet);

  expect(payloads).toEqual(['hello']);
  expect(spies.createCipheriv.mock.lastCall[1].type).toBe('secret');
  expect(spies.createDecipheriv.mock.lastCall[1].type).toBe('secret');
});

test('padding-pool: packets get different padding from few draws of random bytes', () => {
  const cipher = gcmPair(() => {});
  spies.randomFillSync.mockClear();

  const paddings = Array.from({ length: 1000 }, () => cipher.allocPacket(1).subarray(6).toString('hex'));

  expect(new Set(paddings).size).toBe(1000);
  expect(spies.randomFillSync.mock.calls.length).toBeGreaterThan(0);
  expect(spies.randomFillSync.mock.calls.length).toBeLessThan(10);
});

test('small-packets-whole: a small packet is one write, and packets of every size arrive', () => {
  const [payloads, writes] = [[], []];
  const cipher = gcmPair((payload) => void payloads.push(payload.toString('hex')), writes);
  const sent = [1, 64, 990, 1000, 1010, 1020, 1030, 32_768].map((size) => crypto.randomBytes(size));

  const writesOfEach = sent.map((payload) => {
    const packet = cipher.allocPacket(payload.length);
    packet.set(payload, 5);
    cipher.encrypt(packet);
    return writes.splice(0).length;
  });

  expect(payloads).toEqual(sent.map((payload) => payload.toString('hex')));
  expect([writesOfEach[0], writesOfEach.at(-1)]).toEqual([1, 3]);
});

test('lazy-poly1305: the client loads no WebAssembly until it is asked to', async () => {
  jest.requireActual('ssh2/lib/client.js');
  await new Promise(setImmediate);
  expect(spies.instantiate).not.toHaveBeenCalled();

  await jest.requireActual('ssh2/lib/protocol/crypto.js').init;

  expect(spies.instantiate).toHaveBeenCalledTimes(1);
});
