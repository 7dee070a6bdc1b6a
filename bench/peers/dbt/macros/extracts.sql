{% macro append_extract(file_type) %}
  {{ config(materialized='incremental', incremental_strategy='append') }}
  select *, '{{ var("day") }}'::date as loaded_on
  from 'landing/{{ this.name.removeprefix("raw_") }}/{{ var("day") }}.{{ file_type }}'
{% endmacro %}

{% macro sent_today(raw) %}
  select * exclude (loaded_on) from {{ raw }} where loaded_on = '{{ var("day") }}'
{% endmacro %}

{% macro print_totals() %}
  {% set query %}
    select concat_ws(',', (select count(*) from customer), (select count(*) from lineitem), (select count(*) from buyers),
                     sum(line_count), sum(revenue))
    from months
  {% endset %}
  {{ print(run_query(query)[0][0]) }}
{% endmacro %}
