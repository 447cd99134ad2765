weights: facebook/wav2vec2-base-960h
revision: 22aad52d435eb6dbaf354bdad9b0da84ce7d6156
