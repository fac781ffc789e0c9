extractor: prosody
model:
  summary: {statistics: {parts: 5, endpoints: true}, shrinkage: 0.1}
