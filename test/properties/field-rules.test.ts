import { create, createFileRegistry, fromJson, ScalarType, toBinary } from '@bufbuild/protobuf';
import { FileDescriptorSetSchema, TimestampSchema } from '@bufbuild/protobuf/wkt';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FIELD_RULES, findFieldRule } from '../../src/core/api/field-rules.js';
import { validateJson } from '../../src/core/api/json-validation.js';
import { countBinaryValues } from '../../src/core/api/message-complexity.js';
import { validateMessage } from '../../src/core/api/validation.js';
import { MemoryAdminService } from '../../src/gen/memory/v1/admin_pb.js';
import { MemoryService } from '../../src/gen/memory/v1/memory_pb.js';

function getExpectedRuleType(field) {
  if (field.message) return field.message === TimestampSchema ? 'time' : 'message';
  if (field.enum) return 'enum';
  if (field.scalar === ScalarType.BOOL) return undefined;
  return field.scalar === ScalarType.STRING ? 'string' : 'number';
}

// The compiler cannot distinguish an enum from a number, and does not check the keys of a spread object.
test('FIELD_RULES has a rule of the right type for every request field, and no other rules', () => {
  const schemas = new Set([...MemoryService.methods, ...MemoryAdminService.methods].map(({ input }) => input));
  for (const { typeName, fields } of schemas) {
    for (const field of fields) {
      const rule = findFieldRule(typeName, field.localName);
      const isCollection = field.fieldKind === 'list' || field.fieldKind === 'map';
      expect((isCollection ? rule.value : rule)?.type, `${field}`).toBe(getExpectedRuleType(field));
      if (field.message && field.message !== TimestampSchema) schemas.add(field.message);
    }
    expect(fields.map(({ localName }) => localName)).toEqual(expect.arrayContaining(Object.keys(FIELD_RULES[typeName])));
  }
  expect(Object.keys(FIELD_RULES)).toHaveLength(schemas.size);
});

describe('a message with a map field', () => {
  const createStringField = (name, number) => ({ name, jsonName: name, number, type: 'TYPE_STRING' });
  const labelsField = {
    ...createStringField('labels', 1),
    type: 'TYPE_MESSAGE',
    label: 'LABEL_REPEATED',
    typeName: '.Labeled.LabelsEntry',
  };
  const entryType = {
    name: 'LabelsEntry',
    options: { mapEntry: true },
    field: [createStringField('key', 1), createStringField('value', 2)],
  };
  const file = {
    name: 'labeled.proto',
    syntax: 'proto3',
    messageType: [{ name: 'Labeled', field: [labelsField], nestedType: [entryType] }],
  };
  const schema = createFileRegistry(fromJson(FileDescriptorSetSchema, { file: [file] })).getMessage('Labeled');

  function registerRules() {
    const key = { type: 'string', maxLength: 3, isFreeText: false };
    FIELD_RULES.Labeled = { labels: { type: 'collection', maxEntries: 2, key, value: { ...key, maxLength: 5 } } };
    onTestFinished(() => void delete FIELD_RULES.Labeled);
  }
  const validateLabels = (labels) => validateMessage(schema, create(schema, { labels }), 0);
  const countValues = (labels) => countBinaryValues(schema, toBinary(schema, create(schema, { labels })), 100);

  test('is rejected if the field has no rule', () => {
    expect(() => validateLabels({})).toThrow('FIELD_RULES has no rule for Labeled.labels');
  });

  test('has its keys and values validated', () => {
    registerRules();
    const labels = { abc: '12345', d: '1' };
    validateLabels(labels);
    validateJson(schema, { labels });
    expect(countValues(labels)).toBe(6);
    expect(() => validateLabels({ a: '', abcd: '' })).toThrow('labels[1].key is longer than 3 characters');
    expect(() => validateLabels({ a: '123456' })).toThrow('labels[0].value is longer than 5 characters');
    expect(() => validateJson(schema, { labels: { a: 1 } })).toThrow('labels[0].value must be a string');
    expect(() => validateJson(schema, { labels: [] })).toThrow('labels must be a JSON object');
  });

  test('has its entry count limited in every encoding', () => {
    registerRules();
    const labels = { a: '', b: '', c: '' };
    expect(() => validateLabels(labels)).toThrow('labels has more than 2 entries');
    expect(() => validateJson(schema, { labels })).toThrow('labels has more than 2 entries');
    expect(() => countValues(labels)).toThrow('labels has more than 2 entries');
  });
});
