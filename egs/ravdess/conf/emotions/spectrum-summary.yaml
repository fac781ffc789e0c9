extractor:
  mfcc: {bands: 40, cepstra: 24}
model:
  summary: {statistics: {parts: 0, endpoints: true}}
