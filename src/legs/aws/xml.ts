import { parseXML } from '@aws-sdk/xml-builder';
import { type Fields, fieldsOf } from '../cloud/json.ts';

/** The children of the document's root. Empty unless it is XML. */
export function elementsIn(xml: Buffer): Fields {
  try {
    return fieldsOf(Object.values(fieldsOf(parseXML(xml.toString())))[0]);
  } catch {
    return {};
  }
}
