{% snapshot lineitem %}
  {{ config(strategy='check', check_cols='all', unique_key=['l_orderkey', 'l_linenumber']) }}
  {{ sent_today(ref('raw_lineitem')) }}
{% endsnapshot %}
