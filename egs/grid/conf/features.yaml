# The features of Gurbuz and Gowdy (2002) and of Katsaggelos's tutorial, for `avsr compare`.
columns:
  - &dev {name: Dev, split: dev}
  - &test {name: Test, split: test, interval: true}
  # Every unseen sentence starts "bin blue", so only the last three words are scored.
  - {name: Unseen dev, split: unseen, last_words: 3, speakers: [s2, s30]}
  - {name: Unseen test, split: unseen, last_words: 3, speakers: [s3, s4, s5, s31, s32], interval: true}
lm_scales: [1]
penalties: [0]

# One small back end for all rows that do not override it.
lang: lang.yaml
align_with: [bootstrap.yaml]
steps: [normalise, splice: {context: 2, stride: 4}, lda: {dims: 30}, mllt]
model:
  gaussians:
    rounds: [{align: given, passes: 2, gaussians: 2}, {align: given, passes: 3, gaussians: 4}]

tables:
  - title: Gurbuz and Gowdy's Table 1
    caption: Eight states per word, one Gaussian per state, no audio alignments.
    <<: &paper
      columns: [{name: Train, split: train}, *dev, *test]
      units: {words: {states: 8}}
      align_with: []
      steps: []
      model: {gaussians: {rounds: [{align: viterbi, passes: 2}, {align: baum-welch}]}}
    rows:
      - name: DCT, exact, 80x48
        extractor: {normalised_dct: {region: {kind: exact, width: 80, height: 48}}}
      - name: DCT, exact, 96x64
        extractor: {normalised_dct: {region: {kind: exact, width: 96, height: 64}}}
      - name: DCT, rectangular, 80x48
        extractor: {normalised_dct: {region: {kind: rectangle, width: 80, height: 48}}}
      - name: DCT, rectangular, 96x64
        extractor: {normalised_dct: {region: {kind: rectangle, width: 96, height: 64}}}
      - name: DCT, extended, 80x48
        extractor: {normalised_dct: {region: {kind: extended, width: 80, height: 48}}}
      - name: DCT, extended, 96x64
        extractor: {normalised_dct: {region: {kind: extended, width: 96, height: 64}}}
      - name: FPM, exact, overlapping
        extractor: &exact_overlap {fpm: {region: {kind: exact}, overlap: true}}
      - name: FPM, exact, not overlapping
        extractor: &exact {fpm: {region: {kind: exact}, overlap: false}}
      - name: FPM, rectangular, overlapping
        extractor: &rectangle_overlap {fpm: {region: {kind: rectangle}, overlap: true}}
      - name: FPM, rectangular, not overlapping
        extractor: &rectangle {fpm: {region: {kind: rectangle}, overlap: false}}
      - name: FPM, extended, overlapping
        extractor: &extended_overlap {fpm: {region: {kind: extended}, overlap: true}}
      - name: FPM, extended, not overlapping
        extractor: &extended {fpm: {region: {kind: extended}, overlap: false}}
      - name: AI-FD
        <<: &aifd {extractor: aifd, steps: [difference: {frames: 4}]}
      - name: AI-FD + FPM, exact, overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *exact_overlap]}}
      - name: AI-FD + FPM, exact, not overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *exact]}}
      - name: AI-FD + FPM, rectangular, overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *rectangle_overlap]}}
      - name: AI-FD + FPM, rectangular, not overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *rectangle]}}
      - name: AI-FD + FPM, extended, overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *extended_overlap]}}
      - name: AI-FD + FPM, extended, not overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *extended]}}
      - name: The recipe's video system
        config: video.yaml
        units: {words: {states_per_phone: 3}}
        align_with: [bootstrap.yaml]

  - title: The same features as weighted streams
    <<: *paper
    columns: [*dev, *test]
    rows:
      - name: AI-FD and FPM, exact, overlapping
        streams: [*aifd, extractor: *exact_overlap]
      - name: AI-FD and FPM, exact, not overlapping
        streams: [*aifd, extractor: *exact]
      - name: AI-FD and FPM, rectangular, overlapping
        streams: [*aifd, extractor: *rectangle_overlap]
      - name: AI-FD and FPM, rectangular, not overlapping
        streams: [*aifd, extractor: *rectangle]
      - name: AI-FD and FPM, extended, overlapping
        streams: [*aifd, extractor: *extended_overlap]
      - name: AI-FD and FPM, extended, not overlapping
        streams: [*aifd, extractor: *extended]

  - title: The paper's variations
    caption: All are of the FPM of the exact region, with overlapping blocks.
    <<: *paper
    extractor: *exact_overlap
    rows:
      - name: 12 Gaussians
        model:
          gaussians:
            rounds: [{align: viterbi, passes: 2}, {align: viterbi, passes: 5, gaussians: 12}]
      - {name: No silence model, silence_states: 0}
      - {name: 1 silence state, silence_states: 1}

  - title: The paper's features with LDA and MLLT
    rows:
      - {name: "DCT, extended, 96x64", extractor: {normalised_dct: {region: {kind: extended}}}}
      - {name: "FPM, extended, overlapping", extractor: *extended_overlap}
      - {name: AI-FD before differencing, extractor: aifd}

  - title: Shape
    rows:
      - name: Outer height and width
        extractor: {geometry: {contours: [outer], measures: [height, width]}}
      - name: Outer height, width, area and perimeter
        extractor: &outer {geometry: {contours: [outer]}}
      - name: Outer geometry and Fourier descriptors
        extractor:
          concat: {pipelines: [extractor: *outer, extractor: {fourier: {contours: [outer]}}]}
      - name: Inner geometry and Fourier descriptors
        extractor:
          concat:
            pipelines:
              - extractor: {geometry: {contours: [inner]}}
              - extractor: {fourier: {contours: [inner]}}
      - name: Geometry and Fourier descriptors of both
        extractor: {concat: {pipelines: [extractor: geometry, extractor: fourier]}}
      - {name: Moments, extractor: moments}
      - {name: Template parameters, extractor: template}
      - {name: Snake radii, extractor: radii}
      - {name: "Outer lip FAPs, 6 modes", extractor: lip_faps, first_steps: [pca: {dims: 6}]}
      - {name: "Shape model, 11 modes", extractor: points, first_steps: [pca: {dims: 11}]}
      - {name: All contour points, extractor: points}

  - title: Appearance
    rows:
      - {name: "DCT, 44 by zig-zag", extractor: dct}
      - {name: "DCT, 44 by zig-zag, equalised", extractor: {dct: {equalise: true}}}
      - name: DCT, 44 by energy
        extractor: {dct: {count: 209}}
        first_steps: [normalise, strongest: {dims: 44}]
      - name: DWT, 44 by energy
        extractor: dwt
        first_steps: [normalise, strongest: {dims: 44}]
      - name: Eigenlips, 44
        extractor: pixels
        first_steps: [normalise, pca: {dims: 44}]
      - name: Active appearance model, 44
        extractor:
          concat:
            pipelines:
              - {extractor: points, steps: [normalise, pca: {dims: 11}, balance]}
              - {extractor: texture, steps: [normalise, pca: {dims: 60}, balance]}
        first_steps: [pca: {dims: 44}]
      - name: IBM cascade, 41
        extractor: {dct: {count: 209}}
        first_steps: [normalise, strongest: {dims: 100}, lda: {dims: 30}, mllt]
        steps: [splice: {context: 7}, lda: {dims: 41}, mllt]

  - title: Crop size
    caption: 44 DCT coefficients. The eyes' outer corners are 64 pixels apart.
    rows:
      - {name: 32x32, extractor: {dct: {size: 32}}}
      - {name: 48x48, extractor: {dct: {size: 48}}}
      - {name: 64x64, extractor: dct}
      - {name: 80x80, extractor: {dct: {size: 80}}}
      - {name: 96x96, extractor: {dct: {size: 96}}}

  - title: Feature size
    rows:
      - {name: "DCT, 5", extractor: {dct: {count: 5}}}
      - {name: "DCT, 20", extractor: {dct: {count: 20}}}
      - {name: "DCT, 44", extractor: dct}
      - {name: "DCT, 104", extractor: {dct: {count: 104}}}
      - {name: "Eigenlips, 5", extractor: pixels, first_steps: [normalise, pca: {dims: 5}]}
      - {name: "Eigenlips, 20", extractor: pixels, first_steps: [normalise, pca: {dims: 20}]}
      - {name: "Eigenlips, 44", extractor: pixels, first_steps: [normalise, pca: {dims: 44}]}

  - title: For unseen speakers
    caption: Each cut's features have unit variance.
    first_steps: [&unit {normalise: {variance: true}}]
    rows:
      - {name: DCT, extractor: dct}
      - {name: Geometry, extractor: geometry}
      - name: Heights and widths, 12 dimensions, one Gaussian
        extractor: {geometry: {measures: [height, width]}}
        steps: [splice: {context: 3, stride: 4}, lda: {dims: 12}, mllt, *unit]
        model: {gaussians: {rounds: []}}

  - title: Audio
    caption: Clean audio, with first and second derivatives.
    steps: [normalise, deltas]
    rows:
      - {name: LPC, extractor: lpc}
      - {name: LPCC, extractor: lpcc}
      - name: LPCC and log energy
        extractor: {concat: {pipelines: [extractor: lpcc, extractor: log_energy]}}
      - {name: MFCC, extractor: mfcc}
