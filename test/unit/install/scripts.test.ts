import fc from 'fast-check';
import { splitProgram } from '../../../scripts/build/bundle.ts';
import { packedScripts, packScript } from '../../../scripts/build/launcher/packing.ts';

let outputs;

beforeAll(async () => {
  ({ outputs } = (await splitProgram('example/jumphost')).metafile);
});

/** The packages that a process compiles to run these modules, before any other `import()`. */
function packagesFor(...modules) {
  const scripts = new Set(
    modules.map((module) => Object.keys(outputs).find((name) => outputs[name].entryPoint === module)),
  );
  for (const script of scripts) {
    for (const { path, kind, external } of outputs[script].imports) {
      if (kind !== 'dynamic-import' && !external) scripts.add(path);
    }
  }
  const files = [...scripts].flatMap((script) => Object.keys(outputs[script].inputs));
  return [...new Set(files.flatMap((file) => /(?<=node_modules\/)(?:@[^/]+\/)?[^/]+/.exec(file) ?? []))];
}

const OF_OTHER_ROUTES = /aws|smithy|^ws$|yaml/;

test("the plugin starts without SSH's package or those of any other route", () => {
  const packages = packagesFor('src/main.ts', 'src/provider/run.ts', 'src/provider/services.ts');
  expect(packages).toContain('@msgpack/msgpack');
  expect(packages.filter((name) => name === 'ssh2' || OF_OTHER_ROUTES.test(name))).toEqual([]);
});

test('a sidecar logs in by SSH without the packages of the plugin or of other routes', () => {
  const packages = packagesFor('src/main.ts', 'src/sidecar/run.ts', 'src/legs/ssh/leg.ts');
  expect(packages).toContain('ssh2');
  expect(packages.filter((name) => name === 'protobufjs' || OF_OTHER_ROUTES.test(name))).toEqual([]);
});

test('any script comes back from its comment unchanged, and never ends the comment early', () => {
  const text = fc
    .array(fc.constantFrom('*', '/', '\\', '\n', '# ', 'a', '\n/*# '))
    .map((parts) => parts.join(''));
  fc.assert(
    fc.property(text, text, (one, two) => {
      const packed = packScript('one.js', `(${one})`) + packScript('two.js', `(${two})`);
      const scripts = [...packedScripts(Buffer.from(packed))].map(([name, source]) => [name, source()]);
      expect(scripts).toEqual([
        ['one.js', `(${one})`],
        ['two.js', `(${two})`],
      ]);
      expect(packed.split('*/')).toHaveLength(3);
    }),
    { seed: 1, numRuns: 500 },
  );
});
