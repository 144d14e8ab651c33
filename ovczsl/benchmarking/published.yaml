# Published test figures in per cent, all on ResNet-18 and in the closed world.
# A split is known by its `counts`: attributes, objects, and the pairs of train, val and test.
# A table gives `measures` at one `top_k`. A row is named as in --methods, so a transductive one says so.

- name: UT-Zappos
  counts: [16, 12, 83, 30, 36]
  tables:
    - source: &xu3 Xu et al. (2021), Zero-Shot Compositional Concept Learning, Table 3
      measures: [AUC]
      rows: {attoperator: [25.9], redwine: [27.1], le: [25.7], tmn: [29.3], epica: [25.59], epica+transductive: [35.04]}
    - source: *xu3
      top_k: 2
      measures: [AUC]
      rows: {attoperator: [51.3], redwine: [54.6], le: [52.1], tmn: [55.3], epica: [50.06], epica+transductive: [54.83]}
    - source: *xu3
      top_k: 3
      measures: [AUC]
      rows: {attoperator: [67.6], redwine: [68.8], le: [67.8], tmn: [69.8], epica: [63.08], epica+transductive: [70.02]}
    - source: &quoted CompCos (Mancini et al. 2021) and OADis (Saini et al. 2022), quoted at second hand
      measures: [AUC]
      rows: {compcos: [28.1], oadis: [30.0]}

- name: MIT-States
  counts: [115, 245, 1262, 600, 800]
  tables:
    - source: *xu3
      measures: [AUC]
      rows: {attoperator: [1.6], redwine: [2.4], le: [2.0], tmn: [2.9], symnet: [3.0], epica: [6.55], epica+transductive: [7.18]}
    - source: *xu3
      top_k: 2
      measures: [AUC]
      rows: {attoperator: [4.7], redwine: [5.7], le: [5.6], tmn: [7.1], symnet: [7.6], epica: [13.07], epica+transductive: [14.02]}
    - source: *xu3
      top_k: 3
      measures: [AUC]
      rows: {attoperator: [7.6], redwine: [9.3], le: [9.4], tmn: [11.5], symnet: [12.3], epica: [20.01], epica+transductive: [21.31]}
    - source: *quoted
      measures: [AUC]
      rows: {compcos: [4.5], oadis: [5.9]}

- name: UT-Zappos, conventional
  counts: [16, 12, 83, 0, 33]
  caveat: &guide If `ovczsl split --conventional` made this split, it has other pairs, and they are only a guide.
  tables:
    - source: &xu2 Xu et al. (2021), Zero-Shot Compositional Concept Learning, Table 2
      measures: [Accuracy]
      rows: {analog: [18.3], redwine: [40.3], attoperator: [46.2], tafenet: [33.2], symnet: [52.1], epica: [52.56], epica+transductive: [55.48]}

- name: MIT-States, conventional
  counts: [115, 245, 1262, 0, 700]
  caveat: *guide
  tables:
    - source: *xu2
      measures: [Accuracy]
      rows: {analog: [1.4], redwine: [12.5], attoperator: [14.2], tafenet: [16.4], symnet: [19.9], epica: [15.68], epica+transductive: [18.13]}

- name: MIT-States, open vocabulary
  counts: [115, 245, 955, 688, 844]
  caveat: &softmax Their release moves the bias over probabilities, as `ovczsl evaluate --softmax 0.05` does, and this table over scores.
  tables:
    - source: &saini2 Saini, Pham and Shrivastava (2024), OV-CZSL, Table 2
      measures: &all [AUC, HM, Seen, Unseen, AO, (AO)*, A*O, AO*, A*O*]
      rows:
        le: [1.01, 7.64, 16.29, 9.46, 10.24, 11.38, 5.98, 4.15, 2.87]
        compcos: [1.97, 10.22, 26.53, 10.29, 14.32, 21.09, 5.86, 2.89, 0.63]
        oadis: [1.83, 9.55, 25.35, 10.79, 12.18, 16.06, 6.40, 5.41, 1.34]
        oadis+nel: [2.41, 10.94, 29.02, 11.13, 14.11, 18.87, 8.24, 5.49, 3.54]

- name: C-GQA, open vocabulary
  counts: [413, 674, 4094, 2648, 3276]
  caveat: *softmax
  tables:
    - source: *saini2
      measures: *all
      rows:
        le: [1.17, 8.39, 19.37, 8.36, 10.76, 6.51, 9.53, 2.67, 1.08]
        compcos: [2.35, 9.64, 40.19, 7.25, 21.19, 20.24, 4.47, 1.95, 0.26]
        oadis: [2.33, 9.74, 42.88, 7.12, 20.86, 15.19, 6.17, 3.47, 0.61]
        oadis+nel: [3.18, 12.11, 42.38, 9.77, 19.78, 16.07, 12.86, 2.87, 3.04]

- name: VAW-CZSL, open vocabulary
  counts: [440, 541, 7142, 5655, 6916]
  caveat: *softmax
  tables:
    - source: Saini, Pham and Shrivastava (2024), OV-CZSL, Table 3
      top_k: 3
      measures: [AUC, HM, AO, (AO)*, A*O, AO*, A*O*]
      rows:
        le: [1.49, 8.27, 15.62, 10.48, 5.79, 2.78, 0.98]
        compcos: [2.69, 10.68, 20.21, 20.58, 5.04, 2.48, 0.5]
        oadis: [2.68, 10.91, 21.19, 15.65, 6.75, 3.16, 0.76]
        oadis+nel: [2.91, 11.35, 23.02, 16.18, 7.86, 3.37, 1.36]
