# Table 1 of Gurbuz and Gowdy (2002), for `avsr compare`: connected digits from video alone, with
# eight states per word, one Gaussian per state, and Viterbi and then Baum-Welch training.
measure: accuracy
columns:
  - {name: Train, split: train}
  - {name: Test, split: test, interval: true}
lm_scales: [1, 3, 10]
penalties: [0, 10, 30, 90, 270]

lang: lang-connected.yaml
units: {words: {states: 8}}
silence_states: 0
model:
  gaussians:
    rounds: [{align: viterbi, passes: 4}, {align: baum-welch, passes: 4}]

tables:
  - title: Table 1
    caption: The published figures are for ten training and five test speakers of CUAVE.
    rows:
      - name: DCT, exact, 80x48
        extractor: {normalised_dct: {region: {kind: exact, width: 80, height: 48}}}
        published: {Train: 22.40, Test: 21.60}
      - name: DCT, exact, 96x64
        extractor: {normalised_dct: {region: {kind: exact, width: 96, height: 64}}}
        published: {Train: 23.00, Test: 20.80}
      - name: DCT, rectangular, 80x48
        extractor: {normalised_dct: {region: {kind: rectangle, width: 80, height: 48}}}
        published: {Train: 24.60, Test: 17.20}
      - name: DCT, rectangular, 96x64
        extractor: {normalised_dct: {region: {kind: rectangle, width: 96, height: 64}}}
        published: {Train: 24.00, Test: 19.60}
      - name: DCT, extended, 80x48
        extractor: {normalised_dct: {region: {kind: extended, width: 80, height: 48}}}
        published: {Train: 22.80, Test: 24.40}
      - name: DCT, extended, 96x64
        extractor: {normalised_dct: {region: {kind: extended, width: 96, height: 64}}}
        published: {Train: 21.60, Test: 21.60}
      - name: FPM, exact, overlapping
        extractor: &exact_overlap {fpm: {region: {kind: exact}, overlap: true}}
        published: {Train: 41.80, Test: 19.60}
      - name: FPM, exact, not overlapping
        extractor: &exact {fpm: {region: {kind: exact}, overlap: false}}
        published: {Train: 35.00, Test: 24.00}
      - name: FPM, rectangular, overlapping
        extractor: &rectangle_overlap {fpm: {region: {kind: rectangle}, overlap: true}}
        published: {Train: 38.80, Test: 23.60}
      - name: FPM, rectangular, not overlapping
        extractor: &rectangle {fpm: {region: {kind: rectangle}, overlap: false}}
        published: {Train: 34.60, Test: 22.00}
      - name: FPM, extended, overlapping
        extractor: &extended_overlap {fpm: {region: {kind: extended}, overlap: true}}
        published: {Train: 39.00, Test: 22.00}
      - name: FPM, extended, not overlapping
        extractor: &extended {fpm: {region: {kind: extended}, overlap: false}}
        published: {Train: 34.20, Test: 19.60}
      - name: AI-FD
        <<: &aifd {extractor: aifd, steps: [difference: {frames: 3}]}
        published: {Train: 18.55, Test: 21.33}
      - name: AI-FD + FPM, exact, overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *exact_overlap]}}
        published: {Train: 19.20, Test: 18.40}
      - name: AI-FD + FPM, exact, not overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *exact]}}
        published: {Train: 17.60, Test: 18.40}
      - name: AI-FD + FPM, rectangular, overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *rectangle_overlap]}}
        published: {Train: 18.40, Test: 20.40}
      - name: AI-FD + FPM, rectangular, not overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *rectangle]}}
        published: {Train: 17.40, Test: 18.40}
      - name: AI-FD + FPM, extended, overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *extended_overlap]}}
        published: {Train: 18.40, Test: 17.60}
      - name: AI-FD + FPM, extended, not overlapping
        extractor: {concat: {pipelines: [*aifd, extractor: *extended]}}
        published: {Train: 17.80, Test: 18.80}
      - name: The recipe's video system
        config: video.yaml
        units: {words: {states_per_phone: 3}}
        silence_states: 3
        align_with: [bootstrap.yaml]

  - title: The same features as weighted streams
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
    extractor: *exact_overlap
    rows:
      - name: 12 Gaussians
        published: {Train: 98, Test: 16}
        model:
          gaussians:
            rounds: [{align: viterbi, passes: 4}, {align: baum-welch, passes: 8, gaussians: 12}]
      - {name: 1 silence state, silence_states: 1}
      - {name: 3 silence states, silence_states: 3}
